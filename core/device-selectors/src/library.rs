//! The functions that selectors may call: CEL's own extensions, and Kubernetes' quantities and versions.

use std::any::Any;
use std::cmp::Ordering;

use cel::common::types::{CelBool, CelDouble, CelInt, CelString, Type};
use cel::common::value::{StaticVal, Val};
use cel::extensions::{self, Lists};
use cel::{DeclarationError, Env, ExecutionError, RuntimeOptions, add_member_overload, add_overload};
use plimsoll_model::Quantity;

/// One evaluation takes at most this many turns of all its loops together.
const MOST_ITERATIONS: u64 = 10_000;

type Result<T, E = ExecutionError> = std::result::Result<T, E>;

pub fn environment() -> Result<Env, DeclarationError> {
    let mut environment = Env::stdlib().with_optional_support(true);
    let env = &mut environment;
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    env.add_library(Lists::default().with_max_range_size(MOST_ITERATIONS as usize))?;
    extensions::bindings(env)?;
    extensions::strings(env)?;
    extensions::sets(env)?;
    extensions::network(env)?;
    extensions::two_var_comprehensions(env)?;
    crate::searches::declare(env)?;

    add_overload!(env, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Amount) -> CelDouble)?;
    add_member_overload!(env, fn add: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn add_int: (Amount, CelInt) -> Amount, name = "add")?;
    add_member_overload!(env, fn sub: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn sub_int: (Amount, CelInt) -> Amount, name = "sub")?;
    add_member_overload!(env, fn compare_to: (Amount, Amount) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Amount, Amount) -> CelBool)?;

    add_overload!(env, fn semver: (CelString) -> Result<Semver>)?;
    add_overload!(env, fn loose_semver: (CelString, CelBool) -> Result<Semver>, name = "semver")?;
    add_overload!(env, fn is_semver: (CelString) -> CelBool)?;
    add_overload!(env, fn is_loose_semver: (CelString, CelBool) -> CelBool, name = "isSemver")?;
    add_member_overload!(env, fn major: (Semver) -> CelInt)?;
    add_member_overload!(env, fn minor: (Semver) -> CelInt)?;
    add_member_overload!(env, fn patch: (Semver) -> CelInt)?;
    add_member_overload!(env, fn compare_to: (Semver, Semver) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Semver, Semver) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Semver, Semver) -> CelBool)?;
    Ok(environment)
}

/// A quantity, in thousandths.
#[derive(Clone, Debug)]
pub struct Amount(pub i128);

#[derive(Clone, Debug)]
pub struct Semver(pub semver::Version);

trait Ordered {
    fn order(&self, other: &Self) -> Ordering;
}

macro_rules! ordered_value {
    ($name:ident, $type_name:literal, $order:expr) => {
        impl Ordered for $name {
            fn order(&self, other: &Self) -> Ordering {
                $order(&self.0, &other.0)
            }
        }

        impl StaticVal for $name {}

        impl Val for $name {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: Type = Type::new_unspecified_type($type_name);
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>().is_some_and(|other| self.order(other).is_eq())
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }
    };
}

ordered_value!(Amount, "kubernetes.Quantity", i128::cmp);
ordered_value!(Semver, "kubernetes.Semver", semver::Version::cmp_precedence);

fn compare_to<T: Ordered>(this: &T, other: &T) -> CelInt {
    (this.order(other) as i64).into()
}

fn is_greater_than<T: Ordered>(this: &T, other: &T) -> CelBool {
    this.order(other).is_gt().into()
}

fn is_less_than<T: Ordered>(this: &T, other: &T) -> CelBool {
    this.order(other).is_lt().into()
}

fn quantity(text: &CelString) -> Result<Amount> {
    let exact: Quantity = text.inner().parse().map_err(|error| ExecutionError::function_error("quantity", error))?;
    if format!("{}m", exact.milli()).parse() != Ok(exact) {
        let message = format!("the quantity {} is finer than 1m or larger than 8Pi", text.inner());
        return Err(ExecutionError::function_error("quantity", message));
    }
    Ok(Amount(exact.milli().into()))
}

fn is_quantity(text: &CelString) -> CelBool {
    text.inner().parse::<Quantity>().is_ok().into()
}

fn sign(this: &Amount) -> CelInt {
    (this.0.signum() as i64).into()
}

fn is_integer(this: &Amount) -> CelBool {
    as_integer(this).is_ok().into()
}

fn as_integer(this: &Amount) -> Result<CelInt> {
    let whole = i64::try_from(this.0 / 1000).ok().filter(|_| this.0 % 1000 == 0);
    whole.map(CelInt::from).ok_or_else(|| ExecutionError::function_error("asInteger", "the quantity is no integer"))
}

fn as_approximate_float(this: &Amount) -> CelDouble {
    (this.0 as f64 / 1000.0).into()
}

fn add(this: &Amount, other: &Amount) -> Amount {
    Amount(this.0.saturating_add(other.0))
}

fn sub(this: &Amount, other: &Amount) -> Amount {
    Amount(this.0.saturating_sub(other.0))
}

fn add_int(this: &Amount, other: &CelInt) -> Amount {
    add(this, &Amount(i128::from(*other.inner()) * 1000))
}

fn sub_int(this: &Amount, other: &CelInt) -> Amount {
    sub(this, &Amount(i128::from(*other.inner()) * 1000))
}

fn semver(text: &CelString) -> Result<Semver> {
    loose_semver(text, &false.into())
}

/// Normalising drops a leading `v` and leading zeros, and fills in the parts that are missing.
fn loose_semver(text: &CelString, normalises: &CelBool) -> Result<Semver> {
    let mut version = text.inner().to_owned();
    if *normalises.inner() {
        let parts = version.strip_prefix('v').unwrap_or(&version).splitn(3, '.').chain(["0"; 2]).take(3);
        let without_zeros = |part: &str| match part.trim_start_matches('0') {
            rest if rest.len() == part.len() || rest.starts_with(|c: char| c.is_ascii_digit()) => rest.to_owned(),
            rest => format!("0{rest}"),
        };
        version = parts.map(without_zeros).collect::<Vec<_>>().join(".");
    }
    let refusal = |_| ExecutionError::function_error("semver", format!("{:?} is no semantic version", text.inner()));
    version.parse().map(Semver).map_err(refusal)
}

fn is_semver(text: &CelString) -> CelBool {
    semver(text).is_ok().into()
}

fn is_loose_semver(text: &CelString, normalises: &CelBool) -> CelBool {
    loose_semver(text, normalises).is_ok().into()
}

fn major(this: &Semver) -> CelInt {
    (this.0.major as i64).into()
}

fn minor(this: &Semver) -> CelInt {
    (this.0.minor as i64).into()
}

fn patch(this: &Semver) -> CelInt {
    (this.0.patch as i64).into()
}
