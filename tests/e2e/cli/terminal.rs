//! The progress display, colours and prompts, under a pty.

use regex::Regex;
use sortie_fleet::{Fleet, Sudo};
use sortie_tests::{Project, binary};

use super::{WAIT_FOR_GO, local_plan, newest_run};

#[test]
#[ignore = "needs the program script"]
fn progress_fits_the_screen_and_is_erased() {
    let later = "  - run: 'true'\n".repeat(15);
    let slow = format!("  - {{id: fetch, run: 'printf \"at 45%% %0200d\\n\" 0; {WAIT_FOR_GO}'}}\n");
    let project = local_plan(12, &format!("steps:\n{slow}{later}"));
    let mut running =
        project.sortie(["run", "plan.yaml", "--color=never"]).terminal(70, 14).spawn();
    running.wait_for_output("12 running");
    running.wait_for_output("at 45% 000");
    project.write("go", "");
    let shown =
        running.wait().success().stdout_has("more steps").stdout_has("0 of 12 hosts done").stdout;

    let frame = Regex::new(r"(?s)\r\x1b\[K(.*?)\x1b\[J\x1b\[(\d+)A\r").unwrap();
    let mut end = 0;
    for found in frame.captures_iter(&shown) {
        let lines: Vec<String> =
            found[1].split('\n').skip(1).map(|line| line.replace("\x1b[K", "")).collect();
        assert_eq!(lines.len(), found[2].parse::<usize>().unwrap());
        assert!(
            lines.len() < 14 && lines.iter().all(|line| line.trim_end().chars().count() < 70),
            "{lines:#?}"
        );
        end = found.get(0).unwrap().end();
    }
    assert!(shown[end..].starts_with("\r\x1b[J"), "{:?}", &shown[end..]);
}

#[test]
#[ignore = "needs the program script"]
fn colour_follows_the_terminal_the_flag_and_no_color() {
    let project = local_plan(1, "steps:\n  - ping: true\n");
    let run = || project.sortie(["run", "plan.yaml"]);
    let green = "\x1b[32m";
    run().terminal(80, 24).run().success().stdout_has(green);
    run().terminal(80, 24).env("NO_COLOR", "1").run().success().lacks("\x1b[0m");
    run().terminal(80, 24).env("TERM", "dumb").run().success().lacks("\x1b");
    run().run().success().lacks("\x1b");
    run().args(["--color", "always"]).env("NO_COLOR", "1").run().success().stderr_has(green);
}

#[test]
#[ignore = "needs the program script"]
fn an_approval_is_asked_at_the_terminal() {
    let project = local_plan(2, "steps:\n  - approve: Ship it?\n  - run: touch shipped\n");
    let ask = || {
        let mut running = project.sortie(["run", "plan.yaml"]).terminal(80, 24).spawn();
        running.wait_for_output("Ship it? [y/n]");
        running
    };
    let mut denied = ask();
    denied.type_text("\nperhaps\nn\n");
    denied.wait().code(1).stdout_has("denied");
    let mut interrupted = ask();
    interrupted.type_text("\x03");
    interrupted.wait().code(130);
    assert!(!project.exists("shipped"));

    let mut approved = ask();
    approved.type_text("y\n");
    approved.wait().success();
    assert!(project.exists("shipped"));

    // The open prompt doesn't hold up a run that was answered from elsewhere.
    let mut elsewhere = ask();
    let run = newest_run(&project);
    elsewhere
        .wait_until("the answer to be taken", || project.run(["approve", &run]).status.success());
    elsewhere.wait().success();
}

#[test]
#[ignore = "needs an SSH fleet"]
fn passwords_are_asked_without_echo() {
    let fleet = Fleet::builder().password("open sesame").sudo(Sudo::Password).start();
    let project = Project::new().fleet(&fleet);
    project.write(fleet.authorized_keys(), "");
    let command =
        ["exec", "all", "--ask-pass", "--ask-sudo-pass", "--sudo", "--", "echo uid=$(id -u)"];
    let mut running = project.sortie(command).terminal(80, 24).spawn();
    for prompt in ["SSH password: ", "sudo password: "] {
        running.wait_for_output(prompt);
        running.type_text("open sesame\n");
    }
    running.wait().success().stdout_has("uid=0").lacks("sesame");
}

#[test]
#[ignore = "needs the program script"]
fn ctrl_c_at_a_password_prompt_turns_echo_back_on() {
    let project = local_plan(1, "steps:\n  - run: touch ran\n");
    let script = r#""$0" run plan.yaml --ask-pass; echo "code $?"; stty -a"#;
    let mut running =
        project.command("sh").args(["-c", script]).arg(binary()).terminal(80, 24).spawn();
    running.wait_for_output("SSH password: ");
    running.type_text("half\x03");
    running.wait().stdout_has("code 130").stdout_matches(r"\secho\s").lacks("-isig");
    assert!(!project.exists("ran"));
}
