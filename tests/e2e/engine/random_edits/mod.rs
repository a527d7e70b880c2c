//! Random plans fail or crash, are edited at random, and are resumed by an operator who takes any way on that a refusal
//! offers. `SORTIE_EDIT_SEEDS=0..20000` asks for other seeds, and `SORTIE_EDIT_BINARY` for another build of sortie.

mod edits;
mod oracle;
mod plan;
mod trial;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::thread;

use trial::Trial;

#[test]
#[ignore = "needs flock"]
fn no_work_is_repeated_or_lost_unless_the_resume_said_so() {
    let seeds = std::env::var("SORTIE_EDIT_SEEDS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").expect("SORTIE_EDIT_SEEDS is FIRST..END");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    // A trial spends much of its time waiting for processes.
    let workers = 5 * thread::available_parallelism().map_or(1, NonZero::get);
    let outcomes: Vec<_> = thread::scope(|scope| {
        let work = |worker| {
            let own = seeds.clone().skip(worker).step_by(workers);
            scope.spawn(move || own.map(|seed| Trial::run(seed, worker)).collect::<Vec<_>>())
        };
        let threads: Vec<_> = (0..workers).map(work).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap()).collect()
    });

    let (mut totals, mut faults) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
    for outcome in &outcomes {
        outcome.counts.iter().for_each(|(&what, count)| *totals.entry(what).or_default() += count);
        if let Some((kind, _)) = outcome.fault {
            faults.entry(kind).or_default().push(outcome);
        }
    }
    println!("{} seeds: {totals:?}", outcomes.len());
    for (kind, outcomes) in &faults {
        let seeds: Vec<_> = outcomes.iter().map(|it| it.seed).collect();
        let shortest = outcomes.iter().min_by_key(|it| it.story.len()).unwrap();
        println!("\n=== {kind}: {} seeds, {seeds:?}", seeds.len());
        println!("seed {}: {:?}\n{}", shortest.seed, shortest.fault, shortest.story);
    }
    assert!(faults.is_empty(), "{:?}", faults.keys());
}
