//! Dividing data into shuffled batches.

use lawgrad_ops::{Result, Tensor, Tree, tree::Entry};

use crate::{code, rules::refusal};

/// Batches of the rows of a tree of tensors, such as `(images, labels)`, in a new order each epoch.
///
/// Batch number `n` depends only on the seed and on `n`, so a resumed run needs nothing but its
/// count of steps to meet the same batches.
///
/// ```
/// use lawgrad_nn::Batches;
/// use lawgrad_ops::{DType, Tensor};
///
/// let data = (Tensor::zeros(DType::F32, [10, 3])?, Tensor::arange(DType::I64, 10)?);
/// let mut batches = Batches::shuffled(&data, 4, 0)?;
/// assert_eq!(batches.per_epoch(), 3);
/// let sizes = batches.epoch(0).map(|batch| batch?.1.size(0));
/// assert_eq!(sizes.collect::<Result<Vec<_>, _>>()?, [4, 4, 2]);
/// assert_eq!(batches.get(3)?.0.shape(), [4, 3]);
/// # Ok::<(), lawgrad_ops::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Batches<D> {
    data: D,
    order: Order,
}

/// Which rows go into each batch.
#[derive(Clone, Debug)]
struct Order {
    rows: usize,
    size: usize,
    per_epoch: usize,
    seed: Option<u64>,
    /// The last epoch that was asked for, and its rows in order.
    shuffled: Option<(u64, Tensor)>,
}

impl Order {
    #[track_caller]
    #[inline]
    fn new(leaves: &[Entry<Tensor>], size: usize, seed: Option<u64>) -> Result<Self> {
        let count = |entry: &Entry<Tensor>| entry.leaf.shape().first().copied().unwrap_or(0);
        let rows = leaves.first().map_or(0, count);
        if rows == 0 || leaves.iter().any(|entry| count(entry) != rows) {
            let rule = "batches need tensors whose first axes have one size, of 1 or more";
            let error = refusal(code::BATCHES, rule);
            return Err(leaves.iter().fold(error, |error, x| error.note(&x.path, x.leaf.ty())));
        }
        if size == 0 {
            return Err(refusal(code::BATCHES, "batches need a size of 1 or more, but got 0"));
        }
        Ok(Self { rows, size, per_epoch: rows.div_ceil(size), seed, shuffled: None })
    }

    /// Batch `index` of `epoch`, from each of `leaves`.
    #[inline]
    fn pick(&mut self, leaves: &[&Tensor], epoch: u64, index: usize) -> Result<Vec<Tensor>> {
        let start = index * self.size;
        let len = self.size.min(self.rows - start);
        let Some(seed) = self.seed else {
            return leaves.iter().map(|leaf| leaf.narrow(0, start, len)).collect();
        };
        let order = match self.shuffled.take() {
            Some((known, order)) if known == epoch => order,
            // A generator with the same seed never makes call number `u64::MAX`.
            _ => Tensor::key(seed)?.fold_in(u64::MAX)?.fold_in(epoch)?.randperm(self.rows)?,
        };
        let rows = self.shuffled.insert((epoch, order)).1.narrow(0, start, len)?;
        leaves.iter().map(|leaf| leaf.index_select(0, &rows)).collect()
    }
}

impl<D: Tree<Tensor, With<Tensor> = D>> Batches<D> {
    /// Batches of `size` rows of `data`, whose tensors they share. The last of an epoch may be smaller.
    #[track_caller]
    pub fn shuffled(data: &D, size: usize, seed: u64) -> Result<Self> {
        let order = Order::new(&data.leaves(), size, Some(seed))?;
        Ok(Self { data: data.map_leaves(&mut Tensor::clone), order })
    }

    /// The same with no shuffling, as for evaluation. Each batch is a view.
    #[track_caller]
    pub fn in_order(data: &D, size: usize) -> Result<Self> {
        let order = Order::new(&data.leaves(), size, None)?;
        Ok(Self { data: data.map_leaves(&mut Tensor::clone), order })
    }

    /// Leaves out the last batch of each epoch, if it is smaller than the rest.
    #[track_caller]
    pub fn drop_last(mut self) -> Result<Self> {
        let Order { rows, size, .. } = self.order;
        if rows < size {
            let rule = format_args!("drop_last needs a whole batch of {size}, but got {rows} rows");
            return Err(refusal(code::BATCHES, rule));
        }
        self.order.per_epoch = rows / size;
        Ok(self)
    }

    /// How many batches an epoch has.
    pub fn per_epoch(&self) -> u64 {
        self.order.per_epoch as u64
    }

    /// Batch number `step`, counted from 0 through one epoch after another.
    pub fn get(&mut self, step: u64) -> Result<D> {
        self.pick(step / self.per_epoch(), (step % self.per_epoch()) as usize)
    }

    /// The batches of one epoch, counted from 0.
    pub fn epoch(&mut self, epoch: u64) -> impl ExactSizeIterator<Item = Result<D>> {
        (0..self.order.per_epoch).map(move |index| self.pick(epoch, index))
    }

    fn pick(&mut self, epoch: u64, index: usize) -> Result<D> {
        let mut leaves = Vec::new();
        self.data.for_each_leaf(&mut |leaf| leaves.push(leaf));
        let mut picked = self.order.pick(&leaves, epoch, index)?.into_iter();
        Ok(self.data.map_leaves(&mut |leaf| picked.next().unwrap_or_else(|| leaf.clone())))
    }
}
