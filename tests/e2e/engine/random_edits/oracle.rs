//! Counts what has run, and holds it against what each resume said beforehand. It knows nothing of how steps are matched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use sortie_engine::StepInfo;

use super::plan::{ITEMS, NO_ITEM, Plan, Word};

/// The kind of fault, and its details.
pub type Fault = (&'static str, String);

/// One `run` or `resume` that started.
pub struct Session<'a> {
    pub plan: &'a Plan,
    pub arguments: &'a [String],
    pub steps: Vec<StepInfo>,
    pub warnings: Vec<String>,
    pub log: Vec<Line>,
}

/// A command that succeeded.
pub struct Line {
    pub host: Arc<str>,
    pub word: Word,
    pub is_rollback: bool,
    item: Arc<str>,
    version: u32,
}

impl Line {
    pub fn parse(text: &str) -> Self {
        let [host, word, item, version] = text.split(' ').collect::<Vec<_>>()[..] else {
            panic!("the log has the line `{text}`")
        };
        Self {
            host: host.into(),
            word: word[1..].parse().unwrap(),
            is_rollback: word.starts_with('u'),
            item: item.into(),
            version: version.parse().unwrap(),
        }
    }

    fn is(&self, host: &str, word: Word, item: &str) -> bool {
        (&*self.host, self.word, &*self.item) == (host, word, item)
    }
}

pub fn words(text: &str) -> impl Iterator<Item = Word> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bw(\d+)").unwrap());
    WORD.captures_iter(text).map(|found| found[1].parse().unwrap())
}

struct Success {
    line: Line,
    /// A resume has said that it runs again, and had a reason to.
    may_repeat: bool,
    is_undone: bool,
}

#[derive(Default)]
pub struct Oracle {
    successes: Vec<Success>,
    under_handlers: BTreeSet<Word>,
    /// A resume has said that these don't run where they might, or the operator has.
    excused: BTreeSet<Word>,
    /// Each key that a command has had.
    keys: BTreeSet<(String, Word)>,
    pub reruns: usize,
}

impl Oracle {
    pub fn observe(&mut self, session: Session) -> Result<(), Fault> {
        let commands = session.plan.commands();
        self.hear(&session);
        for step in &session.steps {
            self.keys.extend(words(&step.title).map(|word| (step.key.to_string(), word)));
        }
        self.under_handlers.extend(commands.iter().filter(|it| it.has_handlers).map(|it| it.word));
        let earlier = self.successes.len();
        for line in session.log {
            let copies = |word| 1 + session.plan.duplicates.get(&word).unwrap_or(&0);
            if !line.is_rollback {
                // An `always` that a crash cut off is finished first, and then follows its group's next attempt too.
                let is_always = commands.iter().any(|it| it.is_always && it.word == line.word);
                let own = self.successes[earlier..].iter();
                let own = own.filter(|it| it.line.is(&line.host, line.word, &line.item)).count();
                let has_closed = is_always && own == 1 && session.arguments[0] == "resume";
                self.check_repeat(&line, copies(line.word) + usize::from(has_closed))?;
                self.successes.push(Success { line, may_repeat: false, is_undone: false });
                continue;
            }
            // The log can't tell which of two copies a handler has undone.
            let inside = commands.iter().filter(|it| it.undone_by.contains(&line.word));
            for command in inside.filter(|it| copies(it.word) == 1) {
                for Success { line: done, is_undone, .. } in &mut self.successes {
                    *is_undone |= done.word == command.word
                        && (done.host == line.host || command.own_targets)
                        && (done.item == line.item || &*line.item == NO_ITEM);
                }
            }
        }
        Ok(())
    }

    /// Takes in the flags and the warnings.
    fn hear(&mut self, session: &Session) {
        let (redone, same) = (session.named("--redo"), session.named("--same"));
        let has_flag = !redone.is_empty() || session.arguments.iter().any(|it| it == "--restart");
        self.allow_repeats(|line| redone.contains(&line.word));
        // The operator may have given a step's work to another.
        let pairs = session.arguments.iter().filter_map(|it| it.split_once('='));
        let keys = pairs.flat_map(|(old, _)| self.keys.iter().filter(move |(key, _)| key == old));
        let given_away: Vec<_> = keys.map(|&(_, word)| word).collect();
        self.allow_repeats(|line| given_away.contains(&line.word));
        let mut kept = &session.named("--keep") | &same;
        for warning in &session.warnings {
            let split = warning.split_once(" again on ");
            if let Some((steps, hosts)) =
                split.and_then(|(steps, rest)| Some((steps, rest.split(':').next()?)))
            {
                let has_cause = |word: &Word| has_flag || self.under_handlers.contains(word);
                let named: Vec<_> = words(steps).filter(has_cause).collect();
                self.allow_repeats(|line| {
                    named.contains(&line.word) && hosts.contains(&*line.host)
                });
            } else if warning.contains("edited or removed") {
                // With another text, it is another command.
                let named = session.words_of(warning, &self.successes);
                let is_other = |line: &Line| line.version != session.plan.version(line.word);
                self.allow_repeats(|line| named.contains(&line.word) && is_other(line));
            } else {
                kept.extend(session.words_of(warning, &self.successes));
            }
        }
        // A removed step is new when it comes back, if its work now stands for another step or has been set aside.
        let present: Vec<_> = session.plan.commands().iter().map(|it| it.word).collect();
        for Success { line, may_repeat, .. } in &mut self.successes {
            let is_spent = !kept.is_empty() || has_flag || self.under_handlers.contains(&line.word);
            *may_repeat |= is_spent && !present.contains(&line.word);
        }
        self.excused.extend(kept);
    }

    fn allow_repeats(&mut self, is_named: impl Fn(&Line) -> bool) {
        self.successes.iter_mut().for_each(|it| it.may_repeat |= is_named(&it.line));
    }

    fn check_repeat(&mut self, line: &Line, copies: usize) -> Result<(), Fault> {
        let count = |item: &str, counts: fn(&Success) -> bool| {
            let same = self.successes.iter().filter(|it| it.line.is(&line.host, line.word, item));
            same.filter(|it| counts(it)).count()
        };
        // What has run outside a loop has run for every item, and the other way round.
        let earlier = |counts| {
            let items = ITEMS.iter().filter(|&&it| it == &*line.item || &*line.item == NO_ITEM);
            count(NO_ITEM, counts) + items.map(|it| count(it, counts)).max().unwrap_or(0)
        };
        if earlier(|it| !it.may_repeat) >= copies {
            let kind = match self.under_handlers.contains(&line.word) {
                true => "repeated under a handler, unannounced",
                false => "repeated",
            };
            return Err((kind, format!("w{} on {}", line.word, line.host)));
        }
        self.reruns += usize::from(earlier(|_| true) >= copies);
        Ok(())
    }

    /// Checks that the hosts are as the plan says, once the run has succeeded.
    pub fn check_end(&self, plan: &Plan) -> Result<(), Fault> {
        let mut wanted = BTreeMap::<_, usize>::new();
        for command in plan.commands().iter().filter(|it| !self.excused.contains(&it.word)) {
            for (host, item) in command.tasks() {
                *wanted.entry((host, command.word, item)).or_default() += 1;
            }
        }
        for ((host, word, item), count) in wanted {
            let done = self.successes.iter().filter(|it| it.line.is(host, word, item));
            let standing = done.clone().filter(|it| !it.is_undone);
            let current = standing.clone().filter(|it| it.line.version == plan.version(word));
            let counts = [
                ("lost", done.count()),
                ("left undone", standing.count()),
                ("left at an old version", current.count()),
            ];
            if let Some((kind, _)) = counts.into_iter().find(|it| it.1 < count) {
                return Err((kind, format!("w{word} on {host}, item {item}")));
            }
        }
        Ok(())
    }
}

impl Session<'_> {
    /// The words of the commands that a flag names, or that are inside a group which it names.
    fn named(&self, flag: &str) -> BTreeSet<Word> {
        let values = self.arguments.windows(2).filter(|pair| pair[0] == flag);
        let keys =
            values.flat_map(|pair| pair[1].split(',')).filter_map(|it| it.rsplit('=').next());
        let keys: Vec<_> = keys.collect();
        self.words_inside(|step| keys.contains(&&*step.key))
    }

    fn words_inside(&self, is_named: impl Fn(&StepInfo) -> bool) -> BTreeSet<Word> {
        let mut keys = BTreeSet::new();
        let inside = self.steps.iter().filter(|step| {
            let is_inside =
                is_named(step) || step.parent.as_ref().is_some_and(|it| keys.contains(it));
            is_inside && keys.insert(step.key.clone())
        });
        inside.flat_map(|step| words(&step.title)).collect()
    }

    /// The words that a warning is about. One that is too long to name them all may be about any.
    fn words_of(&self, warning: &str, successes: &[Success]) -> BTreeSet<Word> {
        let is_cut = warning.contains(" more ");
        let mut named =
            self.words_inside(|it| is_cut || warning.contains(&format!("`{}`", it.title)));
        named.extend(
            words(warning).chain(successes.iter().filter(|_| is_cut).map(|it| it.line.word)),
        );
        named
    }
}
