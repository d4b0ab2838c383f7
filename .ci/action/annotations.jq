# Turns a JSON report into workflow commands. A message may quote the helper, so each is escaped to one line.
def data: gsub("%"; "%25") | gsub("\r"; "%0D") | gsub("\n"; "%0A");
def property: data | gsub(":"; "%3A") | gsub(","; "%2C");
def annotation(level; place; title; message): "::\(level) \(place)title=\(title | property)::\(message | data)";
def place: (capture("^(?<file>.+):(?<line>[0-9]+)$") | "file=\(.file | property),line=\(.line),") // "";

.cases as $cases
| ((.causes // [])[] as $cause
    | first($cases[] | select(.id == $cause.case)) as $case
    | annotation(
        if $cause.outcome == "fail" then "error" else "warning" end;
        # Only a user's own cases are files of the repository.
        if $case.own then $case.origin // "" | place else "" end;
        "\($cause.rule) (\($cause.level), \($cause.consequence))";
        "\($cause.message)\nIn \($cause.case); cases with this cause: \($cause.cases).\n\($case.rerun // "")")),
  (.stale[] | annotation("error"; .origin | place; "Stale baseline entry"; "\(.case) \(.rule): \(.reason)")),
  (.problems + ([$cases[] | select(.outcome == "not_run") | .message] | unique) | .[]
    | annotation("error"; ""; "No verdict"; .)),
  (select(.complete | not)
    | annotation("notice"; ""; "Partial verdict";
        "\($cases | length) of \(.cases_in_suite) cases were selected, and \(.unchecked_musts | length) MUSTs went unchecked."))
