//! The ten commands.

use indexmap::IndexMap;

use super::allowed_refusal::{STORED_BYTES, open_point};
use super::arguments::{Arguments, GOAL_ID, REVISION, SHA256};
use super::store::{CURRENT, HISTORY, MEMORY, Store, archive_name};
use super::values::next_revision;
use super::{
    Change, Command, Content, Fresh, Json, Refusal, Success, legacy, level, record, refuse,
    require, shape,
};
use crate::rules::Level;

type Outcome = Result<Success, Refusal>;

pub(super) struct Run<'a> {
    pub store: Store<'a>,
    pub arguments: &'a Arguments,
    pub input: Json,
    pub input_size: usize,
    pub fresh: &'a Fresh,
}

impl Run<'_> {
    pub fn command(&mut self, command: Command) -> Outcome {
        let printing = |answer: Option<Json>| Success {
            answer: answer.unwrap_or(Json::Null),
            changes: Vec::new(),
        };
        match command {
            Command::Read => self.store.current().map(printing),
            Command::Memory => self.store.memory().map(printing),
            Command::History => Ok(printing(Some(Json::Array(self.store.history()?)))),
            Command::Previous => Ok(printing(self.store.history()?.into_iter().next())),
            Command::Start => self.start(),
            Command::New => self.new_goal(),
            Command::Checkpoint => self.checkpoint(),
            Command::Clear => self.clear(),
            Command::Remember => self.remember(),
            Command::Migrate => self.migrate(),
        }
    }

    fn start(&mut self) -> Outcome {
        require(
            self.store.current()?.is_none(),
            "start.once",
            "there is a current goal",
        )?;
        let mut goal = self.first_revision("active", "start.active")?;
        let history = self
            .store
            .history()
            .map_err(|refusal| blame(refusal, "damage.archive-stops-start"))?;
        goal.set(
            "previous_goal_id",
            history
                .first()
                .map_or(Json::Null, |previous| previous["id"].clone()),
        );
        Ok(self.write(Vec::new(), CURRENT, goal))
    }

    fn new_goal(&mut self) -> Outcome {
        let Some(old) = self.store.current()? else {
            let guarded = self
                .arguments
                .get(GOAL_ID)
                .or(self.arguments.get(REVISION))
                .is_some();
            require(
                !guarded,
                "new.without-goal",
                "a guard is given, but there is no current goal",
            )?;
            return self.start();
        };
        self.guard(&old)?;
        let mut goal = self.first_revision("active", "start.active")?;
        goal.set("previous_goal_id", old["id"].clone());
        let archive = self.retire(old, "replaced")?;
        Ok(self.write(vec![archive], CURRENT, goal))
    }

    fn checkpoint(&mut self) -> Outcome {
        let old = self.needed_goal()?;
        self.guard(&old)?;
        require(
            old["status"] != *"completed",
            "checkpoint.completed",
            "the goal is completed",
        )?;
        shape::edits(&self.input)?;
        let mut goal = self.edited(old.clone())?;
        let skips_resuming = old["status"] == *"paused"
            && matches!(goal["status"].as_str(), Some("blocked" | "completed"));
        require(!skips_resuming, "checkpoint.paused", "the goal is paused")?;
        // A checkpoint does not need the archive, so a damaged one does not stop it.
        if let Ok(archive) = self.store.archive(&archive_name(&old)) {
            keep_newer(archive, &old)?;
        }
        goal.set("revision", next_revision(&old["revision"]));
        Ok(self.write(Vec::new(), CURRENT, goal))
    }

    fn clear(&mut self) -> Outcome {
        let Some(goal) = self.store.current()? else {
            self.store.allowed.refusal_under("clear.without-goal");
            return Ok(Success {
                answer: Json::Null,
                changes: Vec::new(),
            });
        };
        self.guard(&goal)?;
        let changes = vec![
            self.retire(goal.clone(), "cleared")?,
            self.store.change(CURRENT, Content::Removed),
        ];
        Ok(Success {
            answer: goal,
            changes,
        })
    }

    fn remember(&mut self) -> Outcome {
        let goal = self.needed_goal()?;
        self.arguments.expect(GOAL_ID, &goal["id"], "guard.id")?;
        let old = self
            .store
            .memory()?
            .unwrap_or_else(|| Json::object([("revision", 0.into())]));
        self.arguments
            .expect(REVISION, &old["revision"], "memory.revision")?;
        shape::sent_entries(&self.input)?;
        let mut entries: IndexMap<_, _> = old["entries"]
            .items()
            .iter()
            .map(|entry| (entry["id"].as_str(), entry.clone()))
            .collect();
        for sent in self.input.items() {
            let mut entry = sent.clone();
            entry.set("source_goal_id", goal["id"].clone());
            entry.set("recorded", self.now());
            entries.insert(sent["id"].as_str(), entry);
        }
        let memory = Json::object([
            ("schema_version", 1.into()),
            ("kind", "memory".into()),
            ("revision", next_revision(&old["revision"])),
            ("workspace", self.store.workspace.as_str().into()),
            ("updated", self.now()),
            ("entries", Json::Array(entries.into_values().collect())),
        ]);
        Ok(self.write(Vec::new(), MEMORY, memory))
    }

    fn migrate(&mut self) -> Outcome {
        let Some(bytes) = self.store.bytes(CURRENT)? else {
            return refuse("migrate.document", "there is no current.md");
        };
        let sha256 = legacy::sha256(bytes);
        self.arguments
            .expect(SHA256, &sha256.as_str().into(), "migrate.hash")?;
        let document = legacy::read(bytes)?;
        if document.open {
            self.store.allowed.refusal_under("open.legacy-spelling");
        }
        let mut goal = self.first_revision(document.status, "migrate.status")?;
        let mut extensions = goal["extensions"].clone();
        extensions.set("legacy_sha256", sha256.as_str());
        extensions.set(
            "timestamps_inferred",
            Json::Bool(document.status == "completed"),
        );
        goal.set("extensions", extensions);
        goal.set("started", Json::Null);

        self.store.require_directory(HISTORY)?;
        let name = format!("{HISTORY}/legacy-{sha256}.md");
        let free = self
            .store
            .bytes(&name)?
            .is_none_or(|backup| backup == bytes);
        require(
            free,
            "migrate.backup-conflict",
            "the backup's name holds other bytes",
        )?;
        let backup = self.store.change(&name, Content::Bytes(bytes.to_vec()));
        Ok(self.write(vec![backup], CURRENT, goal))
    }

    fn needed_goal(&mut self) -> Result<Json, Refusal> {
        self.store
            .current()?
            .map_or_else(|| refuse("guard.id", "there is no current goal"), Ok)
    }

    fn guard(&self, goal: &Json) -> Result<(), Refusal> {
        self.arguments.expect(GOAL_ID, &goal["id"], "guard.id")?;
        self.arguments
            .expect(REVISION, &goal["revision"], "guard.revision")
    }

    /// A new goal from the input, whose status `rule` fixes.
    fn first_revision(&self, status: &str, rule: &'static str) -> Result<Json, Refusal> {
        shape::first_edits(&self.input)?;
        let given = self.input["status"].as_str().unwrap_or("active");
        require(
            given == status,
            rule,
            &format!("the input's status is {given}, not {status}"),
        )?;
        let mut goal = Json::Object(
            shape::goal_keys()
                .map(|key| (key.to_owned(), Json::Null))
                .collect(),
        );
        goal.set("schema_version", 1);
        goal.set("kind", "goal");
        goal.set("id", self.fresh.id.as_str());
        goal.set("status", status);
        goal.set("started", self.now());
        goal.set("revision", 1);
        goal.set("workspace", self.store.workspace.as_str());
        goal.set("constraints", Json::Array(Vec::new()));
        goal.set("progress", Json::Array(Vec::new()));
        goal.set("extensions", Json::object([]));
        self.edited(goal)
    }

    /// The goal with the input's values, and all that follows from them.
    fn edited(&self, mut goal: Json) -> Result<Json, Refusal> {
        self.input
            .members()
            .for_each(|(key, value)| goal.set(key, value.clone()));
        shape::coherent_goal(&goal)?;
        let (done, total) = shape::counts(&goal);
        goal.set("criteria_done", done);
        goal.set("criteria_total", total);
        goal.set("updated", self.now());
        if goal["status"] == *"completed" {
            goal.set("finished", self.now());
        }
        Ok(in_table_order(&goal))
    }

    fn retire(&mut self, mut goal: Json, reason: &str) -> Result<Change, Refusal> {
        let name = archive_name(&goal);
        self.store.require_directory(HISTORY)?;
        let archive = self
            .store
            .archive(&name)
            .map_err(|refusal| blame(refusal, "retire.name-taken"))?;
        keep_newer(archive, &goal)?;
        goal.set("archived", self.now());
        goal.set("archive_reason", reason);
        Ok(self.store.change(
            &format!("{HISTORY}/{name}"),
            Content::Record(in_table_order(&goal)),
        ))
    }

    /// Ends a command by writing `record` after the `changes` so far, and printing it.
    fn write(&mut self, mut changes: Vec<Change>, name: &str, record: Json) -> Success {
        let kept = self.store.bytes(name).ok().flatten().map_or(0, <[u8]>::len);
        let outgrown = (kept + self.input_size > STORED_BYTES).then_some("open.limits");
        if let Some(point) = open_point(&record).or(outgrown) {
            self.store.allowed.refusal_under(point);
        }
        changes.push(self.store.change(name, Content::Record(record.clone())));
        Success {
            answer: record,
            changes,
        }
    }

    fn now(&self) -> Json {
        self.fresh.time.as_str().into()
    }
}

fn keep_newer(archive: Option<Json>, goal: &Json) -> Result<(), Refusal> {
    require(
        !archive.is_some_and(|archive| record::is_ahead(&archive, goal)),
        "retire.keeps-newer",
        "the goal's archive holds work that the goal lacks",
    )
}

/// Puts damage down to the rule that makes this command mind it. A milder rule stays.
fn blame(refusal: Refusal, rule: &'static str) -> Refusal {
    if level(refusal.rule) == Level::Must {
        Refusal { rule, ..refusal }
    } else {
        refusal
    }
}

fn in_table_order(goal: &Json) -> Json {
    Json::Object(
        shape::goal_keys()
            .map(|key| (key.to_owned(), goal[key].clone()))
            .collect(),
    )
}
