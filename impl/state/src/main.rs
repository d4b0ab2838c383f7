//! The `goal-state` command.

fn main() -> std::process::ExitCode {
    goal_state::run()
}
