//! Reading whatever kubectl prints or accepts.

mod check;
mod custom;
mod documents;
mod error;
mod examine;
mod logs;
mod manifests;
mod skipped;
mod sources;
mod yaml;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

pub(crate) use check::check;
pub use error::InputError;
use error::{first_few, printable};
pub use manifests::add_manifest_pods;
use plimsoll_model::{Cluster, Kind, ObjectKey, Warning};
use rayon::prelude::*;
use serde::Deserialize;

use self::custom::CustomWorkloads;
use self::documents::{Item, Split};
use self::examine::{Found, examine, refusal};
use self::skipped::{Skipped, is_stray, resembles_manifest};
use crate::json::{self, Scalar};
use crate::translate::Classes;

/// This many objects are translated at once, which bounds what is held beside the cluster.
const BATCH: usize = 8192;

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub cluster: Cluster,
    pub warnings: Vec<Warning>,
    /// The objects of the kinds that the caller asked to keep, in the order read.
    pub documents: Vec<Document>,
}

/// One object as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// The file that it came from.
    pub source: String,
    pub api_version: String,
    pub kind: String,
    pub key: ObjectKey,
    pub json: String,
}

impl Document {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, InputError> {
        json::parse(&self.json).map_err(|problem| self.error(problem))
    }

    /// An error that names the file and the object.
    pub fn error(&self, problem: impl Display) -> InputError {
        InputError::new(format_args!("{}: {}/{}", self.source, self.kind, self.key), problem)
    }
}

impl Input {
    /// Reads files, directories and `-`. Objects of the kinds in `keep` are also kept as documents.
    pub fn read(paths: &[PathBuf], keep: &[&str]) -> Result<Self, InputError> {
        let mut reader = Reader { keep, ..Reader::default() };
        for path in paths {
            if path.is_dir() {
                reader.read_directory(path)?;
            } else {
                let (source, bytes) = sources::read(path)?;
                reader.read_file(&source, &bytes)?;
            }
        }
        reader.finish()
    }

    /// Works like [`Self::read`], on one file's bytes. `source` names it in messages.
    pub fn from_bytes(source: &str, bytes: &[u8], keep: &[&str]) -> Result<Self, InputError> {
        let mut reader = Reader { keep, ..Reader::default() };
        reader.read_file(source, bytes)?;
        reader.finish()
    }
}

#[derive(Default)]
struct Reader<'a> {
    keep: &'a [&'a str],
    input: Input,
    seen: HashSet<(Kind, ObjectKey)>,
    /// Admission waits for the end, since a LimitRange may follow the pods that it governs.
    unadmitted: BTreeMap<ObjectKey, Classes>,
    /// How many Kubernetes objects have been met, of any kind.
    objects: usize,
    /// The first file with a document that is no Kubernetes object.
    stray: Option<String>,
    custom: CustomWorkloads,
}

const NO_KIND: &str = "a document has no `kind`, so it is not a Kubernetes object";

impl Reader<'_> {
    /// A support bundle holds much besides objects, and many empty lists.
    fn read_directory(&mut self, directory: &Path) -> Result<(), InputError> {
        let mut skipped = Skipped::default();
        for file in sources::files_under(directory)? {
            let (source, bytes) = sources::read(&file)?;
            let text = decode(&bytes);
            let has_strays = if text.contains("kind") || text.contains("apiVersion") {
                let before = self.objects;
                let has_strays = match self.read(&source, &text, true) {
                    Err(_) if !resembles_manifest(&text) => true,
                    read => read?,
                };
                skipped.empty += usize::from(!has_strays && self.objects == before);
                has_strays
            } else {
                let is_empty = |document: &Cow<str>| documents::items(document).is_ok_and(|items| items.is_empty());
                let is_empty = documents::split(&text).is_ok_and(|split| split.documents.iter().all(is_empty));
                skipped.empty += usize::from(is_empty);
                !is_empty
            };
            if has_strays {
                self.stray.get_or_insert_with(|| source.clone());
                skipped.strays.push(source);
            }
        }
        self.input.warnings.extend(skipped.summary(directory));
        Ok(())
    }

    fn read_file(&mut self, source: &str, bytes: &[u8]) -> Result<(), InputError> {
        let before = self.objects;
        if self.read(source, &decode(bytes), false)? {
            self.stray.get_or_insert_with(|| source.into());
            self.warn(source, format!("{NO_KIND}: skipped"));
        } else if self.objects == before {
            self.warn(source, "it holds no objects".into());
        }
        Ok(())
    }

    /// Returns whether something that is no Kubernetes object was skipped.
    fn read(&mut self, source: &str, text: &str, is_in_directory: bool) -> Result<bool, InputError> {
        // A large dump is one JSON object, which then needs no pass to find its end.
        if let Some(Ok(items)) = text.starts_with('{').then(|| documents::items(text)) {
            return self.add_all(source, &items, is_in_directory);
        }
        let text = logs::without_logs(text).map_err(|problem| InputError::new(source, problem))?;
        let Split { documents, repeated } =
            documents::split(&text).map_err(|problem| InputError::new(source, problem))?;
        if !repeated.is_empty() {
            let keys = first_few(repeated.iter().map(|(key, line)| format!("`{key}` at line {line}")));
            self.warn(source, format!("of a key that is repeated the last value counts, as with kubectl: {keys}"));
        }
        let mut items = Vec::new();
        for (document, number) in documents.iter().zip(1..) {
            let place = |problem| InputError::new(format_args!("{source}: document {number}"), problem);
            items.append(&mut documents::items(document).map_err(place)?);
        }
        self.add_all(source, &items, is_in_directory)
    }

    fn add_all(&mut self, source: &str, items: &[Item<'_>], is_in_directory: bool) -> Result<bool, InputError> {
        let (keep, first, mut examined) = (self.keep, self.objects, Vec::new());
        // Each batch is translated while the one before it is added.
        for (batch, first) in items.chunks(BATCH).chain([&[][..]]).zip((first..).step_by(BATCH)) {
            let examine = |(index, item): (usize, &Item<'_>)| match is_in_directory && is_stray(item) {
                true => Ok(None),
                false => examine(source, item, keep, first + index).map_err(|problem| refusal(source, item, problem)),
            };
            let ((), next) = rayon::join(
                || examined.drain(..).flatten().for_each(|found| self.add(source, found)),
                || batch.par_iter().enumerate().map(examine).collect::<Vec<_>>(),
            );
            examined = next.into_iter().collect::<Result<_, _>>()?;
        }
        Ok(self.objects - first < items.len())
    }

    fn warn(&mut self, source: &str, message: String) {
        self.input.warnings.push(Warning { object: printable(source), message });
    }

    fn add(&mut self, source: &str, found: Found) {
        self.objects += 1;
        self.input.documents.extend(found.document);
        self.input.warnings.extend(found.warnings);
        let Some((object, classes)) = found.object else {
            return found.workload.into_iter().for_each(|document| self.custom.add(*document));
        };
        found.workload.into_iter().for_each(|document| self.custom.add_deployment(*document));
        let (kind, key) = object.id();
        match classes {
            Some(classes) => drop(self.unadmitted.insert(key.clone(), classes)),
            None if kind == Kind::Pod => drop(self.unadmitted.remove(&key)),
            None => {}
        }
        if self.input.cluster.put(object) & !self.seen.insert((kind, key.clone())) {
            let message = format!("it is defined twice; the later one, in {}, counts", printable(source));
            self.input.warnings.push(Warning::new(kind, key, message));
        }
    }

    fn finish(mut self) -> Result<Input, InputError> {
        if let Some(source) = self.stray.take().filter(|_| self.objects == 0) {
            return Err(InputError::new(source, NO_KIND));
        }
        for rollout in std::mem::take(&mut self.custom).finish(&mut self.input)? {
            let item = Item { api_version: Scalar::default(), kind: Kind::ReplicaSet.to_string(), json: &rollout.json };
            let found = examine(&rollout.source, &item, self.keep, 0).map_err(|problem| rollout.error(problem))?;
            found.into_iter().for_each(|found| self.add(&rollout.source, found));
        }
        for (key, classes) in self.unadmitted {
            manifests::admit(&mut self.input.cluster, &key, classes);
        }
        Ok(self.input)
    }
}

/// Files that were joined have a byte-order mark where each began.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\u{feff}') { text.replace('\u{feff}', "").into() } else { text }
}
