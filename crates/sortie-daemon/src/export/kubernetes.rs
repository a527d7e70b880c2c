//! Exports an entry as a CronJob, with a volume for its journal unless that is shared.

use serde_json::json;
use sortie_plan::{CatchUp, Overlap};
use sortie_text::terminal_safe_json;

use super::calendar::Calendar;
use super::invocation::{Inexpressible, Invocation, Rendered};

pub(super) fn render(invocation: &Invocation, image: &str) -> Result<Rendered, Inexpressible> {
    let entry = invocation.entry;
    let calendar = Calendar::of(entry)?;
    let times = calendar.crontab()?;
    if !calendar.either_day && !calendar.days.is_full && !calendar.weekdays.is_full {
        return Err(Inexpressible::DayAndWeekday);
    }
    let notes = [
        Some("the image must hold sortie, this folder as /plans, and what SSH and the plan's secrets need".to_owned()),
        calendar.has_clock_changes().then(|| {
            "on the days that clocks change, Kubernetes leaves out a time that does not exist, and runs a repeated one twice".to_owned()
        }),
        (entry.overlap == Overlap::Queue && entry.catch_up == CatchUp::None)
            .then(|| "`overlap: queue`: a firing waits for a minute at most".to_owned()),
        (entry.overlap == Overlap::Skip && entry.catch_up == CatchUp::Last)
            .then(|| "`overlap: skip`: with `catch_up`, a firing that fell due during a run starts after it".to_owned()),
        (entry.overlap == Overlap::Replace).then(|| "`overlap: replace`: the new run starts while the old one winds down".to_owned()),
        (!entry.jitter.is_zero()).then(|| "`jitter`: a CronJob starts on the minute".to_owned()),
    ];
    let policy = if entry.overlap == Overlap::Replace { "Replace" } else { "Forbid" };
    let deadline =
        if entry.catch_up == CatchUp::None { "\n  startingDeadlineSeconds: 60" } else { "" };
    // JSON is YAML. Kubernetes expands `$(NAME)` in arguments, and `$$` to `$`.
    let yaml =
        |value: serde_json::Value| terminal_safe_json(value.to_string()).trim_end().to_owned();
    let arguments = yaml(invocation.arguments.iter().map(|word| word.replace('$', "$$")).collect());
    let (name, zone, image) = (invocation.name, calendar.zone_name(), yaml(json!(image)));
    let mut text = format!(
        r#"---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {name}
spec:
  schedule: "{times}"
  timeZone: "{zone}"
  concurrencyPolicy: {policy}{deadline}
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 900
          containers:
            - name: sortie
              image: {image}
              workingDir: /plans
              command: [sortie]
              args: {arguments}
"#
    );
    if !invocation.has_shared_journal {
        text = format!(
            r#"---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {name}-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
{text}              env:
                - name: SORTIE_STATE_DIR
                  value: /var/lib/sortie
              volumeMounts:
                - name: state
                  mountPath: /var/lib/sortie
          volumes:
            - name: state
              persistentVolumeClaim:
                claimName: {name}-state
"#
        );
    }
    Ok(Rendered { files: vec![("yaml", text)], notes: notes.into_iter().flatten().collect() })
}
