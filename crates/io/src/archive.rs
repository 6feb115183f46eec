//! The entries of a file, and loading them into a tree by path.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
};

use lawgrad_ops::{DType, Leaf, Result, Tensor, Tree, Type};

use crate::{
    code,
    entry::{Entry, Layout, Place},
    error::{fault, located},
    opening,
};

/// A safetensors file's `__metadata__`.
pub(crate) type Notes = BTreeMap<String, String>;

/// What a reader finds in a file.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub(crate) entries: BTreeMap<String, Entry>,
    pub(crate) metadata: Notes,
}

/// What [`Archive::load`] does with an entry of one float dtype where the tree has another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Floats {
    /// It is an error.
    #[default]
    Exact,
    /// The leaf gets the entry's dtype, so half-precision weights stay that size, and stay mapped.
    AsStored,
    /// The entry is cast to the leaf's dtype.
    Cast,
}

/// The named tensors of a file. Opening it reads and checks only the headers.
///
/// A tensor from safetensors shares a mapping of the file: it costs no memory until it is used, and
/// a write to it goes to a copy. Nothing may change the file in place while such a tensor lives, or
/// see [`unmapped`](Self::unmapped). Saving over it with this crate is safe.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use lawgrad_io::{Archive, Floats};
/// use lawgrad_ops::{DType, Tensor, ty};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let stored = BTreeMap::from([("bert.norm.gamma", Tensor::ones(DType::BF16, [4])?)]);
/// lawgrad_io::save(folder.join("model.safetensors"), &stored)?;
///
/// let wanted = BTreeMap::from([("norm.weight", ty("f32[4]")?)]);
/// let loaded = Archive::open(folder)?
///     .rename(|name| name.trim_start_matches("bert.").replace(".gamma", ".weight"))?
///     .floats(Floats::AsStored)
///     .load(&wanted)?;
/// assert_eq!(loaded["norm.weight"].dtype(), DType::BF16);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Archive {
    path: PathBuf,
    contents: Contents,
    floats: Floats,
    mapped: bool,
    ignore_extra: bool,
}

/// The tree `like`, with the tensors of the file at `path`: [`Archive::load`] with no options.
#[track_caller]
pub fn load<L: Leaf, T: Tree<L>>(path: impl AsRef<Path>, like: &T) -> Result<T::With<Tensor>> {
    Archive::open(path)?.load(like)
}

/// The tensor of an npy file, or of any file that has only one.
#[track_caller]
pub fn load_tensor(path: impl AsRef<Path>) -> Result<Tensor> {
    let archive = Archive::open(path)?;
    match Vec::from_iter(archive.names())[..] {
        [only] => archive.get(only),
        ref names => {
            let count = format_args!("holds {} tensors and not one; open an Archive", names.len());
            located(Err(fault(code::ENTRIES, &archive.path, count)))
        }
    }
}

impl Archive {
    /// Opens safetensors, an index of its shards, npz, or npy, whose one entry has an empty name.
    ///
    /// In a folder it opens `model.safetensors`, or else `model.safetensors.index.json`, or else the
    /// only index, or else the only safetensors file.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self::new(path, located(opening::open(path))?))
    }

    pub(crate) fn new(path: &Path, contents: Contents) -> Self {
        Self {
            path: path.into(),
            contents,
            floats: Floats::Exact,
            mapped: true,
            ignore_extra: false,
        }
    }

    /// The names of its entries, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.contents.entries.keys().map(String::as_str)
    }

    /// Whether it has an entry `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.contents.entries.contains_key(name)
    }

    /// The text that a safetensors header holds beside its tensors.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.contents.metadata
    }

    fn entry(&self, name: &str) -> Result<&(Layout, Place)> {
        let missing = || fault(code::ENTRIES, &self.path, format_args!("has no entry {name:?}"));
        self.contents.entries.get(name).ok_or_else(missing)?.as_ref().map_err(Clone::clone)
    }

    /// The type of the entry `name`, which is not read.
    #[track_caller]
    pub fn ty(&self, name: &str) -> Result<Type> {
        located(self.entry(name).and_then(|(layout, _)| lawgrad_ops::ty(&spelled(layout))))
    }

    /// The entry `name`, as it is stored.
    #[track_caller]
    pub fn get(&self, name: &str) -> Result<Tensor> {
        located(self.read(name))
    }

    fn read(&self, name: &str) -> Result<Tensor> {
        let (layout, place) = self.entry(name)?;
        layout.read(place, name, self.mapped)
    }

    /// Every entry, as it is stored. The map is a tree.
    #[track_caller]
    pub fn tensors(&self) -> Result<BTreeMap<String, Tensor>> {
        located(self.names().map(|name| Ok((name.to_owned(), self.read(name)?))).collect())
    }

    /// Gives each entry the name that `rename` makes of its own. Two may not get the same.
    #[track_caller]
    pub fn rename(mut self, mut rename: impl FnMut(&str) -> String) -> Result<Self> {
        let mut origins = BTreeMap::new();
        for (old, entry) in std::mem::take(&mut self.contents.entries) {
            let new = rename(&old);
            if let Some(other) = origins.insert(new.clone(), old.clone()) {
                let clash = format_args!("has {other:?} and {old:?}, which both become {new:?}");
                return located(Err(fault(code::NAME, &self.path, clash)));
            }
            self.contents.entries.insert(new, entry);
        }
        Ok(self)
    }

    /// Keeps only the entries whose names are `wanted`.
    #[must_use]
    pub fn retain(mut self, mut wanted: impl FnMut(&str) -> bool) -> Self {
        self.contents.entries.retain(|name, _| wanted(name));
        self
    }

    /// If there is no entry `name`, lets `other` stand for it too. Files leave out a tied weight so.
    #[must_use]
    pub fn fallback(mut self, name: &str, other: &str) -> Self {
        if let Some(entry) = self.contents.entries.get(other).cloned() {
            self.contents.entries.entry(name.to_owned()).or_insert(entry);
        }
        self
    }

    /// Lets a load leave entries that its tree has no leaf for.
    #[must_use]
    pub fn ignore_extra(self) -> Self {
        Self { ignore_extra: true, ..self }
    }

    /// Says what a load does when float dtypes differ.
    #[must_use]
    pub fn floats(self, floats: Floats) -> Self {
        Self { floats, ..self }
    }

    /// Reads each tensor into memory of its own, which no later change to the file can reach.
    #[must_use]
    pub fn unmapped(self) -> Self {
        Self { mapped: false, ..self }
    }

    /// The tree `like`, with each leaf replaced by the entry of its path.
    ///
    /// Its leaves may be tensors or types, and a size that is a name admits any. Before anything is
    /// read, one error lists every entry that is missing, extra or of another type.
    #[track_caller]
    pub fn load<L: Leaf, T: Tree<L>>(&self, like: &T) -> Result<T::With<Tensor>> {
        let wanted = like.leaves().into_iter().map(|entry| (entry.path, entry.leaf.leaf_type()));
        let mut tensors = located(self.read_all(&Vec::from_iter(wanted)))?.into_iter();
        Ok(like.map_leaves(&mut |_| tensors.next().expect("both visits meet the same leaves")))
    }

    fn read_all(&self, wanted: &[(String, Type)]) -> Result<Vec<Tensor>> {
        self.compare(wanted)?;
        // Weights that are tied in the file stay one tensor, even where they are copied.
        let mut read = BTreeMap::<_, Tensor>::new();
        let tensor = |(name, ty): &(String, Type)| {
            let (layout, place) = self.entry(name)?;
            let dtype = if self.floats == Floats::Cast { ty.dtype } else { layout.dtype };
            let key = (place.identity(), layout.dtype, layout.shape.dims().to_vec(), dtype);
            if let Some(tensor) = read.get(&key) {
                return Ok(tensor.clone());
            }
            let tensor = match dtype == layout.dtype {
                true => layout.read(place, name, self.mapped)?,
                false => layout.read(place, name, false)?.cast(dtype)?,
            };
            Ok(read.entry(key).or_insert(tensor).clone())
        };
        wanted.iter().map(tensor).collect()
    }

    fn admits(&self, stored: DType, wanted: DType) -> bool {
        stored == wanted || (self.floats != Floats::Exact && stored.is_float() && wanted.is_float())
    }

    fn compare(&self, wanted: &[(String, Type)]) -> Result<()> {
        let shown = |name: &str| if name.is_empty() { "(unnamed)".to_owned() } else { name.into() };
        let (mut missing, mut extra, mut misshapen) = (Vec::new(), Vec::new(), Vec::new());
        let (mut paths, mut only_floats) = (BTreeSet::new(), false);
        for (name, ty) in wanted {
            if !paths.insert(name) {
                let clash = format_args!("cannot fill a tree in which two leaves are {name:?}");
                return Err(fault(code::NAME, &self.path, clash));
            }
            let label = shown(name);
            let layout = match self.contents.entries.get(name) {
                Some(Ok((layout, _))) => layout,
                Some(Err(error)) => {
                    misshapen.push(format!("{label}: {}", error.message()));
                    continue;
                }
                None => {
                    missing.push(format!("{label}: {ty}"));
                    continue;
                }
            };
            let mut sizes = ty.shape.dims().iter().zip(layout.shape.dims());
            let fits = ty.shape.rank() == layout.shape.rank()
                && sizes.all(|(wanted, &size)| wanted.as_constant().is_none_or(|x| x == size));
            if !fits || !self.admits(layout.dtype, ty.dtype) {
                only_floats |= fits && layout.dtype.is_float() && ty.dtype.is_float();
                misshapen
                    .push(format!("{label}: {} in the file, {ty} in the tree", spelled(layout)));
            }
        }
        for (name, entry) in &self.contents.entries {
            if !self.ignore_extra && !paths.contains(name) {
                let ty = entry.as_ref().map(|(layout, _)| format!(": {}", spelled(layout)));
                extra.push(shown(name) + &ty.unwrap_or_default());
            }
        }
        let faults = [("missing", missing), ("extra", extra), ("misshapen", misshapen)];
        if faults.iter().all(|(_, lines)| lines.is_empty()) {
            return Ok(());
        }
        let counts = faults.each_ref().map(|(kind, lines)| format!("{} {kind}", lines.len()));
        let summary = format_args!("does not fit the tree: {}", counts.join(", "));
        let mut error = fault(code::ENTRIES, &self.path, summary);
        for (kind, lines) in faults {
            error = lines.iter().fold(error, |error, line| error.note(kind, line));
        }
        let advice = "Archive::floats keeps or casts another float dtype";
        Err(if only_floats { error.note("help", advice) } else { error })
    }
}

fn spelled(layout: &Layout) -> String {
    format!("{}{}", layout.dtype, layout.shape)
}

/// Its path, and the type of each entry.
impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.path.display())?;
        let mut map = f.debug_map();
        for (name, entry) in &self.contents.entries {
            match entry {
                Ok((layout, _)) => map.entry(name, &format_args!("{}", spelled(layout))),
                Err(error) => map.entry(name, &error.message()),
            };
        }
        map.finish()
    }
}
