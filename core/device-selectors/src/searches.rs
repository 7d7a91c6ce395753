//! Kubernetes' functions on lists, and those that find a regular expression in a string.

use std::cmp::Ordering;

use cel::common::types::{CelBool, CelInt, CelList, CelString, DYN_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, add_member_overload};
use regex::Regex;

type Result<T, E = ExecutionError> = std::result::Result<T, E>;
type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;

pub fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_member_overload("isSorted", "list.isSorted()", LIST_TYPE, vec![], is_sorted)?;
    env.add_member_overload("sum", "list.sum()", LIST_TYPE, vec![], sum)?;
    env.add_member_overload("min", "list.min()", LIST_TYPE, vec![], |all| extreme(all, Ordering::Less))?;
    env.add_member_overload("max", "list.max()", LIST_TYPE, vec![], |all| extreme(all, Ordering::Greater))?;
    env.add_member_overload("indexOf", "list.indexOf(dyn)", LIST_TYPE, vec![DYN_TYPE], |all| index(all, false))?;
    env.add_member_overload("lastIndexOf", "list.lastIndexOf(dyn)", LIST_TYPE, vec![DYN_TYPE], |all| index(all, true))?;
    add_member_overload!(env, fn find: (CelString, CelString) -> Result<CelString>)?;
    add_member_overload!(env, fn find_all: (CelString, CelString) -> Result<CelList>)?;
    add_member_overload!(env, fn find_some: (CelString, CelString, CelInt) -> Result<CelList>, name = "findAll")
}

fn refusal(message: &str) -> ExecutionError {
    ExecutionError::function_error("list", message)
}

/// Returns the elements of the first argument.
fn elements<'a, 'v>(arguments: &'a Arguments<'_, 'v>) -> Result<Vec<&'a (dyn Val + 'v)>> {
    let list = arguments.first().and_then(|list| list.as_ref().as_iterable());
    let mut items = list.ok_or_else(|| refusal("a list is needed"))?.iter();
    Ok(std::iter::from_fn(|| items.next()).collect())
}

fn order(a: &dyn Val, b: &dyn Val) -> Result<Ordering> {
    a.as_comparer().ok_or_else(|| refusal("the list's elements have no order"))?.compare(b)
}

fn is_sorted<'b, 'v>(arguments: Arguments<'b, 'v>) -> Result<CowVal<'b, 'v>> {
    let orders: Result<Vec<_>> = elements(&arguments)?.windows(2).map(|pair| order(pair[0], pair[1])).collect();
    Ok(CowVal::owned(CelBool::from(orders?.into_iter().all(Ordering::is_le))))
}

fn sum<'b, 'v>(arguments: Arguments<'b, 'v>) -> Result<CowVal<'b, 'v>> {
    let elements = elements(&arguments)?;
    let Some((first, rest)) = elements.split_first() else { return Ok(CowVal::owned(CelInt::from(0))) };
    let mut sum = first.clone_as_boxed();
    for element in rest {
        let adder = sum.as_adder().ok_or_else(|| refusal("the list's elements cannot be added"))?;
        sum = adder.add(*element)?.into_owned();
    }
    Ok(sum.into())
}

fn extreme<'b, 'v>(arguments: Arguments<'b, 'v>, wanted: Ordering) -> Result<CowVal<'b, 'v>> {
    let elements = elements(&arguments)?;
    let mut best = *elements.first().ok_or_else(|| refusal("an empty list has no minimum or maximum"))?;
    for element in &elements {
        if order(*element, best)? == wanted {
            best = *element;
        }
    }
    Ok(best.clone_as_boxed().into())
}

fn index<'b, 'v>(arguments: Arguments<'b, 'v>, is_last: bool) -> Result<CowVal<'b, 'v>> {
    let is_it = |element: &&(dyn Val + 'v)| arguments.get(1).is_some_and(|wanted| element.equals(wanted.as_ref()));
    let elements = elements(&arguments)?;
    let found = if is_last { elements.iter().rposition(is_it) } else { elements.iter().position(is_it) };
    Ok(CowVal::owned(CelInt::from(found.map_or(-1, |at| at as i64))))
}

fn compiled(pattern: &CelString) -> Result<Regex> {
    Regex::new(pattern.inner()).map_err(|error| ExecutionError::function_error("find", error))
}

fn find(text: &CelString, pattern: &CelString) -> Result<CelString<'static>> {
    Ok(compiled(pattern)?.find(text.inner()).map_or("", |found| found.as_str()).to_owned().into())
}

fn find_all(text: &CelString, pattern: &CelString) -> Result<CelList<'static>> {
    find_some(text, pattern, &CelInt::from(-1))
}

/// A negative limit is none.
fn find_some(text: &CelString, pattern: &CelString, limit: &CelInt) -> Result<CelList<'static>> {
    let (pattern, limit) = (compiled(pattern)?, usize::try_from(*limit.inner()).unwrap_or(usize::MAX));
    let boxed = |found: regex::Match| Box::new(CelString::from(found.as_str().to_owned())) as Box<dyn Val>;
    Ok(Vec::from_iter(pattern.find_iter(text.inner()).take(limit).map(boxed)).into())
}
