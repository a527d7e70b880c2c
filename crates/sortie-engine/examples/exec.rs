// One command on the hosts that two globs pick from Consul's catalog.

use sortie_engine::{Error, Job, Options};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let mut options = Options::default();
    options.inventories.push("consul://".into());
    let job = Job::exec("census-01*,consul-00*", "facter hostname ipaddress", &options)?;
    for (name, host) in job.run().await?.hosts {
        let result = &host.steps["exec"].result;
        print!("{name}: {}\n{}{}", host.status, result.stdout, result.stderr);
    }
    Ok(())
}
