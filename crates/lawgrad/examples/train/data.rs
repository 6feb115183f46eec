//! Labelled images: the bundled handwritten digits, or a folder of MNIST-format files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use lawgrad::Tensor;

/// The side of an MNIST-format image, in pixels.
const SIDE: u32 = 28;

/// Images and their labels, from 0 to 9.
pub(crate) struct Split {
    /// One row of `width` values from 0 to 1 for each image.
    pub(crate) pixels: Vec<f32>,
    pub(crate) labels: Vec<u32>,
    pub(crate) width: usize,
}

impl Split {
    /// The images, each of the shape `image`, and their labels.
    pub(crate) fn tensors(self, image: &[usize]) -> Result<(Tensor, Tensor)> {
        let rows = [self.labels.len()];
        let images = Tensor::from_vec([&rows, image].concat(), self.pixels)?;
        Ok((images, Tensor::from_vec(rows, self.labels)?))
    }
}

/// The bundled digits as (train, test), where test is every fifth row.
pub(crate) fn digits() -> (Split, Split) {
    let empty = || Split { pixels: Vec::new(), labels: Vec::new(), width: 64 };
    let (mut train, mut test) = (empty(), empty());
    for (row, line) in include_str!("digits.csv").lines().enumerate() {
        let split = if row % 5 == 4 { &mut test } else { &mut train };
        let mut values = line.split(',').map(|value| value.parse::<u8>().expect("bundled numbers"));
        split.pixels.extend(values.by_ref().take(split.width).map(|value| f32::from(value) / 16.0));
        split.labels.extend(values.map(u32::from));
    }
    (train, test)
}

/// The four MNIST-format files in `dir`, gzipped or not, as (train, test).
pub(crate) fn mnist(dir: &Path) -> Result<(Split, Split)> {
    dir.read_dir().with_context(|| format!("cannot open the folder {}", dir.display()))?;
    Ok((split(dir, "train")?, split(dir, "t10k")?))
}

fn split(dir: &Path, part: &str) -> Result<Split> {
    let (image_file, count, pixels) = load(dir, part, "images", &[SIDE, SIDE])?;
    let (label_file, _, labels) = load(dir, part, "labels", &[])?;
    let (image_file, label_file) = (image_file.display(), label_file.display());
    let found = labels.len();
    ensure!(count == found, "{image_file} has {count} images, but {label_file} has {found} labels");
    if let Some(index) = labels.iter().position(|&label| label > 9) {
        bail!("{label_file}: the label at index {index} is {}, not 0 to 9", labels[index]);
    }
    Ok(Split {
        pixels: pixels.into_iter().map(|pixel| f32::from(pixel) / 255.0).collect(),
        labels: labels.into_iter().map(u32::from).collect(),
        width: (SIDE * SIDE) as usize,
    })
}

/// Finds and reads a file of `kind`, whose items have the sizes `item`. Returns its path, the
/// number of items and their bytes.
fn load(dir: &Path, part: &str, kind: &str, item: &[u32]) -> Result<(PathBuf, usize, Vec<u8>)> {
    // Some unpackers put a dot before `idx`, and Kaggle puts each file in a folder of its name.
    let plain = ['-', '.'].map(|joint| format!("{part}-{kind}{joint}idx{}-ubyte", item.len() + 1));
    let names: Vec<_> =
        plain.iter().flat_map(|name| [name.clone(), format!("{name}.gz")]).collect();
    let folders = [dir.into()].into_iter().chain(names.iter().map(|name| dir.join(name)));
    let mut paths =
        folders.flat_map(|folder: PathBuf| names.iter().map(move |name| folder.join(name)));
    let Some(path) = paths.find(|path| path.is_file()) else {
        bail!("{} is missing, with or without .gz", dir.join(&plain[0]).display());
    };
    let (count, bytes) = read_idx(&path, kind, item).with_context(|| path.display().to_string())?;
    Ok((path, count, bytes))
}

/// IDX is the bytes `0, 0, 8, rank`, then each size as a big-endian u32, then the elements.
fn read_idx(path: &Path, kind: &str, item: &[u32]) -> Result<(usize, Vec<u8>)> {
    let mut file = BufReader::new(File::open(path)?);
    let gzipped = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    let (mut input, fault): (Box<dyn Read>, _) = match gzipped {
        true => (Box::new(MultiGzDecoder::new(file)), "the gzip data is damaged or truncated"),
        false => (Box::new(file), "cannot read it"),
    };
    // The buffer grows with what is really there, whatever the header claims.
    let mut take = |length: u64, what: &str| {
        let mut bytes = Vec::new();
        let found = input.by_ref().take(length).read_to_end(&mut bytes).context(fault)? as u64;
        ensure!(found == length, "truncated: only {found} of the {length} bytes of {what}");
        Ok(bytes)
    };

    let (magic, expected) = (take(4, "the magic number")?, [0, 0, 8, item.len() as u8 + 1]);
    ensure!(magic == expected, "bad magic number {magic:02x?}; IDX {kind} have {expected:02x?}");
    let sizes = take(4 * u64::from(expected[3]), "the sizes")?;
    let sizes: Vec<_> = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size)).collect();
    let (count, found) = (sizes[0], &sizes[1..]);
    ensure!(found == item, "the {kind} have the sizes {found:?}, not {item:?}");
    ensure!(count > 0, "it holds no {kind}");
    let length = sizes.iter().map(|&size| u64::from(size)).product();
    let bytes = take(length, &format!("{count} {kind}"))?;

    // Reading to the end also verifies the gzip checksum.
    let extra = io::copy(&mut input, &mut io::sink()).context(fault)?;
    ensure!(extra == 0, "{extra} trailing bytes after {count} {kind}");
    Ok((count as usize, bytes))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};
    use tempfile::TempDir;

    use super::*;

    const IMAGES: &str = "train-images-idx3-ubyte";
    const LABELS: &str = "t10k-labels-idx1-ubyte";

    fn idx(sizes: &[u32], elements: &[u8]) -> Vec<u8> {
        let header = sizes.iter().flat_map(|size| size.to_be_bytes());
        [0, 0, 8, sizes.len() as u8].into_iter().chain(header).chain(elements.to_vec()).collect()
    }

    fn images(count: u32) -> Vec<u8> {
        idx(&[count, 28, 28], &Vec::from_iter((0..count * 784).map(|index| index as u8)))
    }

    fn gzip(bytes: Vec<u8>) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&bytes).unwrap();
        encoder.finish().unwrap()
    }

    /// A folder of three training and two test images.
    fn folder(rename: fn(&str) -> String, encode: fn(Vec<u8>) -> Vec<u8>) -> TempDir {
        let dir = TempDir::new().unwrap();
        for (name, bytes) in [
            (IMAGES, images(3)),
            ("train-labels-idx1-ubyte", idx(&[3], &[9, 0, 4])),
            ("t10k-images-idx3-ubyte", images(2)),
            (LABELS, idx(&[2], &[1, 2])),
        ] {
            let path = dir.path().join(rename(name));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, encode(bytes)).unwrap();
        }
        dir
    }

    fn assert_refused(dir: &Path, name: &str, cause: &str) {
        let message = format!("{:#}", mnist(dir).err().expect(cause));
        assert!(message.contains(name) && message.contains(cause), "{cause}: {message}");
    }

    #[test]
    fn every_fifth_digit_is_held_out() {
        let (train, test) = digits();
        assert_eq!((train.labels.len(), test.labels.len()), (1438, 359));
        assert_eq!((train.pixels.len(), test.pixels.len()), (1438 * 64, 359 * 64));
        assert_eq!((&train.labels[..5], &test.labels[..2]), (&[0, 1, 2, 3, 5][..], &[4, 9][..]));
        assert_eq!(train.pixels[..4], [0.0, 0.0, 5.0 / 16.0, 13.0 / 16.0]);
        assert!(train.pixels.iter().chain(&test.pixels).all(|pixel| (0.0..=1.0).contains(pixel)));
    }

    #[test]
    fn every_usual_name_loads_whether_gzipped_or_not() {
        let renames: [fn(&str) -> String; 6] = [
            |name| name.into(),
            |name| format!("{name}.gz"),
            |name| name.replace("-idx", ".idx"),
            |name| name.replace("-idx", ".idx") + ".gz",
            |name| format!("{name}/{name}"),
            |name| format!("{name}/{}", name.replace("-idx", ".idx")),
        ];
        for rename in renames {
            for encode in [gzip, |bytes| bytes] {
                let (train, test) = mnist(folder(rename, encode).path()).unwrap();
                assert_eq!((train.labels, test.labels), (vec![9, 0, 4], vec![1, 2]));
                assert_eq!((train.width, train.pixels.len(), test.pixels.len()), (784, 2352, 1568));
                assert_eq!([0, 51, 255].map(|index| test.pixels[index]), [0.0, 0.2, 1.0]);
            }
        }
    }

    #[test]
    fn what_is_missing_is_named() {
        let dir = folder(str::to_owned, gzip);
        fs::remove_file(dir.path().join(LABELS)).unwrap();
        assert_refused(dir.path(), LABELS, "is missing");
        assert_refused(&dir.path().join("elsewhere"), "elsewhere", "cannot open the folder");
    }

    #[test]
    fn a_damaged_file_is_named_with_the_cause() {
        let zipped = gzip(images(3));
        let mut wrong_checksum = zipped.clone();
        wrong_checksum[zipped.len() - 8] ^= 1;
        for (name, bytes, cause) in [
            (IMAGES, Vec::new(), "truncated: only 0 of the 4 bytes of the magic number"),
            (IMAGES, images(3)[..10].to_vec(), "truncated: only 6 of the 12 bytes of the sizes"),
            (IMAGES, images(3)[..116].to_vec(), "only 100 of the 2352 bytes of 3 images"),
            (IMAGES, idx(&[u32::MAX, 28, 28], &[7]), "only 1 of the 3367254359280 bytes"),
            (IMAGES, gzip(idx(&[u32::MAX, 28, 28], &[7])), "only 1 of the 3367254359280 bytes"),
            (IMAGES, b"<html>Not found</html>".to_vec(), "bad magic number"),
            (IMAGES, idx(&[3], &[1, 2, 3]), "bad magic number"),
            (IMAGES, idx(&[1, 2, 2], &[0; 4]), "the images have the sizes [2, 2], not [28, 28]"),
            (IMAGES, idx(&[u32::MAX; 3], &[]), "not [28, 28]"),
            (IMAGES, images(0), "it holds no images"),
            (IMAGES, images(4), "has 4 images, but"),
            (IMAGES, [images(3), vec![0; 2]].concat(), "2 trailing bytes after 3 images"),
            (IMAGES, zipped[..zipped.len() / 2].to_vec(), "gzip data is damaged or truncated"),
            (IMAGES, [&zipped[..], b"and more text"].concat(), "gzip data is damaged"),
            (IMAGES, wrong_checksum, "checksum"),
            (LABELS, idx(&[1], &[1]), "has 1 labels"),
            (LABELS, idx(&[2], &[1, 10]), "the label at index 1 is 10"),
        ] {
            let dir = folder(str::to_owned, gzip);
            fs::write(dir.path().join(name), bytes).unwrap();
            assert_refused(dir.path(), name, cause);
        }
    }
}
