//! `random` and `shuffle`. With a seed they choose as Python does, so a host keeps the value that Ansible gave it.

use minijinja::{Error, State, Value};
use rand_mt::Mt;
use sha2::{Digest, Sha512};

use super::{Bound, Given, expected, invalid};
use crate::template::environment::Library;

pub(super) fn register(library: &mut Library) {
    library.filter_with("random", ["start", "step", "seed"], random);
    library.filter_with("shuffle", ["seed"], shuffle);
}

struct Generator(Mt);

impl Generator {
    /// Python reads the seed as one large integer, and feeds its 32-bit words to the generator, lowest first.
    fn new(seed: Option<Value>) -> Result<Self, Error> {
        let digits = match &seed {
            None => fastrand::u128(..).to_be_bytes().to_vec(),
            Some(seed) => match (seed.as_str(), i128::try_from(seed.clone())) {
                (Some(text), _) => [text.as_bytes(), &Sha512::digest(text)].concat(),
                (_, Ok(number)) => number.unsigned_abs().to_be_bytes().to_vec(),
                _ => return Err(expected("text or a whole number as the seed", seed)),
            },
        };
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u32::from(byte));
        let mut key: Vec<u32> = digits.rchunks(4).map(word).collect();
        key.truncate(key.iter().rposition(|&word| word != 0).unwrap_or(0) + 1);
        Ok(Self(Mt::new_with_key(key)))
    }

    /// Draws as many bits as `limit` has, until they are below it.
    fn below(&mut self, limit: u64) -> u64 {
        let bits = u64::BITS - limit.leading_zeros();
        let mut draw = |bits: u32| u64::from(self.0.next_u32() >> (32 - bits));
        loop {
            let number = if bits <= 32 { draw(bits) } else { draw(32) | draw(bits - 32) << 32 };
            if number < limit {
                return number;
            }
        }
    }
}

fn random(_: &mut State, input: &Value, [start, step, seed]: Bound<3>) -> Result<Value, Error> {
    let mut generator = Generator::new(seed)?;
    let mut index = |count: i128| match u64::try_from(count) {
        Ok(count @ 1..) => Ok(generator.below(count)),
        _ => Err(invalid("`random` has nothing to choose from")),
    };
    let Some(end) = input.as_i64().filter(|_| input.is_integer()) else {
        let mut items: Vec<Value> = input.try_iter()?.checked().collect::<Result<_, _>>()?;
        return Ok(items.swap_remove(index(items.len() as i128)? as usize));
    };
    let start = i128::from(start.integer()?.unwrap_or(0));
    let step = i128::from(step.integer()?.filter(|&step| step != 0).unwrap_or(1));
    let count = (i128::from(end) - start + step - step.signum()) / step;
    Ok(Value::from((start + step * i128::from(index(count)?)) as i64))
}

fn shuffle(_: &mut State, input: &Value, [seed]: Bound<1>) -> Result<Vec<Value>, Error> {
    let mut generator = Generator::new(seed.filter(Value::is_true))?;
    let mut items: Vec<Value> = input.try_iter()?.checked().collect::<Result<_, _>>()?;
    for last in (1..items.len()).rev() {
        items.swap(last, generator.below(last as u64 + 1) as usize);
    }
    Ok(items)
}
