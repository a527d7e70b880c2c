//! What to write in place of the keys and names that people bring from other tools.

/// The hint for an unknown key of a step or a plan.
pub(crate) fn for_step_key(key: &str) -> Option<&'static str> {
    Some(match key {
        "when" => "write `if`, which takes the same kind of expression",
        "become" => "write `sudo: true`",
        "become_user" => "write `sudo: USER`",
        "register" => "give the step an `id`, and read its result as `steps.ID`",
        "hosts" => "write `targets`",
        "tasks" | "pre_tasks" | "post_tasks" => "write `steps`",
        "command" | "cmd" | "raw" | "shell" => "write `run`",
        "loop" | "with_items" | "with_list" | "with_dict" | "for_each" => "write `foreach`",
        "loop_control" => "`as: NAME` names the item, and `parallel: N` runs several at once",
        "serial" => "write `batches`, or `concurrency` for a sliding window",
        "throttle" | "forks" => "write `concurrency`",
        "strategy" => "hosts never wait for each other, but at a step with `barrier: true`",
        "max_fail_percentage" | "any_errors_fatal" => "write `max_failures`, such as `10%` or `0`",
        "delegate_to" => "write `delegate`",
        "local_action" | "connection" => "write `delegate: localhost` or `targets: localhost`",
        "run_once" => "write `once: true`",
        "ignore_errors" => "write `allow_failure: true`",
        "ignore_unreachable" => "write `unreachable: skip` at the top of the plan",
        "block" => "write `steps`, which makes a group",
        "rescue" => "write `on_failure`",
        "notify" | "handlers" | "listen" => {
            "write the handler's steps under `on_change`, on the step or on a group"
        }
        "failed_when" => "write `fail_if`, which sees `result`",
        "changed_when" => "write `changed_if`, which sees `result`, or `read_only: true`",
        "check_mode" => "a command with `read_only: true` also runs in dry runs",
        "retries" | "delay" | "until" => "write `retry: {attempts: 5, delay: 2s, until: EXPR}`",
        "environment" => "write `env`",
        "chdir" => "write `cwd`",
        "args" => "`cwd`, `creates` and `stdin` are keys of the step; a script takes `{src, args}`",
        "no_log" => "write `sensitive: true`",
        "gather_facts" | "setup" => "leave it out: facts are gathered when a template reads them",
        "remote_user" => "set `ansible_user` in the inventory, or pass `-u USER`",
        "vars_files" | "include_vars" => "name the files in `defaults`, at the top of the plan",
        "set_fact" => "write `vars`, which can read any result",
        "vars_prompt" => "declare `params`",
        "roles" | "include_role" | "import_role" | "include_tasks" | "import_tasks" | "include"
        | "import_playbook" => "include another file with a step `plan: PATH`",
        "debug" => "write `print`",
        "fail" => "write `assert: {that: EXPR, message: TEXT}`",
        "synchronize" => "write `copy`, which takes folders",
        "wait_for" | "wait_for_connection" | "sleep" => "write `wait`",
        "depends_on" | "depends" | "after" | "requires" => "write `needs`",
        "description" => "on a step, write `name`",
        "finally" => "`finally` goes at the top of the plan; a group has `always`",
        "id" | "needs" | "barrier" | "once" => "this key goes on a step, not on the plan",
        _ => return None,
    })
}

/// The hint for an unknown key inside an action or another small map.
pub(crate) fn for_argument(noun: &str, key: &str) -> Option<&'static str> {
    Some(match (noun, key) {
        ("`assert`", "msg" | "fail_msg") => "write `message`",
        ("`retry`", "retries" | "count" | "max" | "times") => "write `attempts`",
        ("a param", "required") => "leave it out: a param with no `default` is required",
        ("a param", "enum" | "options") => "write `choices`",
        _ => return None,
    })
}

/// The hint for an unknown name in a template.
pub(crate) fn for_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "inventory_hostname" => "host.name",
        "ansible_host" => "host.address",
        "group_names" => "host.groups",
        "groups" | "hostvars" | "ansible_play_hosts" => "hosts('SELECTOR')",
        "ansible_facts" => "facts",
        "ansible_hostname" => "facts.hostname",
        "ansible_fqdn" => "facts.fqdn",
        "ansible_default_ipv4" => "facts.ip",
        "ansible_os_family" => "facts.os.family",
        "ansible_distribution" => "facts.os.id",
        "ansible_distribution_version" => "facts.os.version",
        "ansible_architecture" => "facts.arch",
        "ansible_kernel" => "facts.kernel",
        "ansible_check_mode" => "run.dry_run",
        "ansible_date_time" => "run.started_at",
        _ => return None,
    })
}

/// The hint for an unknown field of a step's result.
pub(crate) fn for_result_field(field: &str) -> Option<&'static str> {
    Some(match field {
        "rc" | "code" => "write `exit_code`",
        "stdout_lines" | "lines" | "json" => "give the step a `parse`, and read `value`",
        "results" => "write `items`",
        "output" => "write `stdout`",
        "success" | "succeeded" => "write `ok`",
        _ => return None,
    })
}

/// Adds to the error for an unknown name in a template file.
pub(crate) fn with_dialect(mut problem: sortie_syntax::Diagnostic) -> sortie_syntax::Diagnostic {
    let own = problem.help.take().map(|help| format!("; otherwise, {help}")).unwrap_or_default();
    problem.help(format!(
        "if this template was written for Ansible, add `dialect: ansible` beside `dest`{own}"
    ))
}
