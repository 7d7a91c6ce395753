//! The CEL expressions by which classes and claims select devices.
//!
//! An expression is compiled once. Its verdict is kept under the values that it read, so devices that differ only in
//! what it does not read, such as their UUIDs, are evaluated once between them.

mod device;
mod library;
mod searches;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::parser::Expression;
use cel::{Context, Env, ExecutionError, Value};
use device::{Field, Reads};
use plimsoll_model::{Attribute, Device, Name, Shared};
use rustc_hash::FxHashMap;

/// The API server's limit, in bytes.
const LONGEST: usize = 10 * 1024;
/// Parsing and evaluating take stack in proportion to the depth.
const DEEPEST: u16 = 32;
/// That depth takes up to 8 MiB in a debug build, which is more than a thread usually has.
const STACK: usize = 32 << 20;
/// Past this many expressions, or verdicts of one, they are forgotten and worked out again.
const MOST_KEPT: usize = 10_000;

/// The error says why the expression cannot be evaluated.
pub type Verdict = Result<bool, Name>;

static ENVIRONMENT: LazyLock<Result<Arc<Env>, Name>> =
    LazyLock::new(|| library::environment().map(Arc::new).map_err(|error| error.to_string().into()));
static SELECTORS: LazyLock<Mutex<FxHashMap<Name, Result<Selector, Name>>>> = LazyLock::new(Mutex::default);

/// Returns why the expression cannot be evaluated on any device, if that is so.
pub fn check(expression: &Name) -> Result<(), Name> {
    with_selector(expression, |_| Ok(()))
}

pub fn matches(expression: &Name, device: &Shared<Device>) -> Verdict {
    with_selector(expression, |selector| selector.matches(device))
}

/// Evaluates the expressions in turn, and stops at the first that does not hold.
pub fn all_match<'a>(expressions: impl IntoIterator<Item = &'a Name>, device: &Shared<Device>) -> Verdict {
    expressions.into_iter().map(|own| matches(own, device)).find(|own| *own != Ok(true)).unwrap_or(Ok(true))
}

fn with_selector<T>(expression: &Name, ask: impl FnOnce(&mut Selector) -> Result<T, Name>) -> Result<T, Name> {
    let mut selectors = SELECTORS.lock().unwrap_or_else(PoisonError::into_inner);
    if selectors.len() > MOST_KEPT {
        selectors.clear();
    }
    let selector = selectors.entry(expression.clone()).or_insert_with(|| Selector::compile(expression));
    ask(selector.as_mut().map_err(|error| error.clone())?)
}

struct Selector {
    expression: Expression,
    /// For each set of fields that an evaluation has read, the verdicts by their values.
    verdicts: Vec<(Reads, FxHashMap<Seen, Verdict>)>,
}

/// As much of a device as one evaluation saw.
#[derive(PartialEq, Eq, Hash)]
enum Seen {
    Fields { driver: Name, is_shareable: bool, values: Vec<Option<Attribute>> },
    Whole(Shared<Device>),
}

impl Seen {
    fn of(device: &Shared<Device>, reads: &Reads) -> Self {
        let Some(fields) = reads else { return Self::Whole(device.clone()) };
        let value = |field: &Field| match field {
            Field::Attribute(name) => device.attributes.get(name).cloned(),
            Field::Capacity(name) => device.capacity.get(name).map(|own| Attribute::Int(own.value)),
        };
        let (driver, is_shareable) = (device.driver.clone(), device.is_shareable);
        Self::Fields { driver, is_shareable, values: fields.iter().map(value).collect() }
    }
}

impl Selector {
    fn compile(text: &str) -> Result<Self, Name> {
        if text.len() > LONGEST {
            return Err(format!("it has {} bytes, and the limit is {LONGEST}", text.len()).into());
        }
        let expression = on_own_stack(|| {
            let parsed = ENVIRONMENT.clone()?.parser().max_recursion_depth(DEEPEST).parse(text);
            parsed.map_err(|errors| shortened(errors.errors.first().map_or("", |error| &error.msg)))
        })??;
        Ok(Self { expression, verdicts: Vec::new() })
    }

    fn matches(&mut self, device: &Shared<Device>) -> Verdict {
        if let Some(known) = self.verdicts.iter().find_map(|(reads, known)| known.get(&Seen::of(device, reads))) {
            return known.clone();
        }
        let (variable, reads) = device::variable(device);
        let mut context = Context::with_env(ENVIRONMENT.clone()?);
        context.add_variable_as_val("device", variable);
        let verdict = on_own_stack(|| match Value::resolve(&self.expression, &context) {
            Ok(Value::Bool(flag)) => Ok(flag),
            Ok(value) => Err(format!("it gives a value of the type {}, not bool", value.type_of()).into()),
            Err(ExecutionError::NoSuchKey(key)) => Err(shortened(&format!("the device has no {key}"))),
            Err(ExecutionError::FunctionError { message, .. }) => Err(shortened(&message)),
            Err(error) => Err(shortened(&error.to_string())),
        })?;
        let reads = reads.lock().unwrap_or_else(PoisonError::into_inner).clone();
        if self.verdicts.iter().map(|(_, known)| known.len()).sum::<usize>() > MOST_KEPT {
            self.verdicts.clear();
        }
        let (seen, at) = (Seen::of(device, &reads), self.verdicts.iter().position(|(own, _)| *own == reads));
        let (_, known) = match at {
            Some(at) => &mut self.verdicts[at],
            None => self.verdicts.push_mut((reads, FxHashMap::default())),
        };
        known.insert(seen, verdict.clone());
        verdict
    }
}

fn on_own_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Name> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
        thread.map_err(|error| format!("no thread could start: {error}"))?.join().map_err(|_| "CEL failed on it".into())
    })
}

/// Returns the text on one line, cut to a length that suits a message.
pub fn shortened(text: &str) -> Name {
    const MOST: usize = 200;
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MOST) {
        Some((end, _)) => format!("{}...", &line[..end]).into(),
        None => line.into(),
    }
}

#[cfg(test)]
mod tests;
