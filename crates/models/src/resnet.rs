//! ResNet: He et al., *Deep Residual Learning for Image Recognition*, 2015, as timm builds it. A
//! bottleneck strides in its middle convolution, which is wider in a Wide ResNet and grouped in a
//! ResNeXt.

use lawgrad_nn::{BatchNorm, Conv2d, Linear, Mode};
use lawgrad_ops::{Conv, Error, Pool, Result, Tensor, Tree, Type, Value, scope, ty};

use crate::{
    Config, Repository, code,
    error::located,
    layers::{fill, floats, linear},
};

/// A bottleneck's groups, and the width of each in the first stage.
type Bottleneck = Option<(usize, usize)>;

/// Each with its number of blocks in each stage.
const ARCHITECTURES: &[(&str, [usize; 4], Bottleneck)] = &[
    ("resnet18", [2, 2, 2, 2], None),
    ("resnet34", [3, 4, 6, 3], None),
    ("resnet26", [2, 2, 2, 2], Some((1, 64))),
    ("resnet50", [3, 4, 6, 3], Some((1, 64))),
    ("resnet101", [3, 4, 23, 3], Some((1, 64))),
    ("resnet152", [3, 8, 36, 3], Some((1, 64))),
    ("wide_resnet50_2", [3, 4, 6, 3], Some((1, 128))),
    ("wide_resnet101_2", [3, 4, 23, 3], Some((1, 128))),
    ("resnext50_32x4d", [3, 4, 6, 3], Some((32, 4))),
    ("resnext101_32x4d", [3, 4, 23, 3], Some((32, 4))),
    ("resnext101_32x8d", [3, 4, 23, 3], Some((32, 8))),
    ("resnext101_64x4d", [3, 4, 23, 3], Some((64, 4))),
];

/// A residual network. Its paths are those of timm and torchvision, and it computes in the dtype of
/// its images.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct ResNet<T = Value> {
    /// The first convolution.
    pub conv1: Conv2d<T>,
    /// Its norm.
    pub bn1: BatchNorm<T>,
    /// The first stage.
    pub layer1: Vec<Block<T>>,
    /// The second. Each from here halves the height and the width.
    pub layer2: Vec<Block<T>>,
    /// The third.
    pub layer3: Vec<Block<T>>,
    /// The fourth.
    pub layer4: Vec<Block<T>>,
    /// The classifier, unless the model has no classes.
    pub fc: Option<Linear<T>>,
}

/// Two convolutions, or the three of a bottleneck, and the shortcut around them.
#[derive(Clone, Debug, PartialEq, Tree)]
#[tree(crate = lawgrad_ops)]
pub struct Block<T = Value> {
    /// The first convolution.
    pub conv1: Conv2d<T>,
    /// Its norm.
    pub bn1: BatchNorm<T>,
    /// The second.
    pub conv2: Conv2d<T>,
    /// Its norm.
    pub bn2: BatchNorm<T>,
    /// A bottleneck's third.
    pub conv3: Option<Conv2d<T>>,
    /// Its norm.
    pub bn3: Option<BatchNorm<T>>,
    /// What gives the shortcut the shape of the result, if it lacks it.
    pub downsample: Option<(Conv2d<T>, BatchNorm<T>)>,
}

impl ResNet {
    /// The logits of each of `images`, or its features if there is no classifier. They are
    /// `[batch, channels, height, width]`, and normalised by the `mean` and `std` of the config's
    /// `pretrained_cfg`. Training moves the running statistics.
    #[track_caller]
    pub fn forward(&mut self, images: Value, mode: &Mode) -> Value {
        if images.rank() != 4 || !images.dtype().is_float() {
            let rule = "a ResNet needs floats of shape [batch, channels, height, width]";
            return Value::fail(Error::new(code::MODEL_INPUT, rule).note("images", images.ty()));
        }
        let pool = Pool::new(3).stride(2).padding(1);
        let mut x = scope("stem", || {
            self.bn1.forward(self.conv1.forward(images), mode).relu().max_pool2d(pool)
        });
        let stages = [&mut self.layer1, &mut self.layer2, &mut self.layer3, &mut self.layer4];
        for (number, stage) in (1..).zip(stages) {
            for (index, block) in stage.iter_mut().enumerate() {
                x = scope(&format!("layer{number}.{index}"), || block.forward(x, mode));
            }
        }
        let features = x.flatten(2, 3).mean(2);
        self.fc.as_ref().map_or(features, |fc| scope("fc", || fc.forward(features)))
    }
}

impl Block {
    fn forward(&mut self, x: Value, mode: &Mode) -> Value {
        let y = self.bn1.forward(self.conv1.forward(x), mode).relu();
        let mut y = self.bn2.forward(self.conv2.forward(y), mode);
        if let (Some(conv), Some(norm)) = (&self.conv3, &mut self.bn3) {
            y = norm.forward(conv.forward(y.relu()), mode);
        }
        let shortcut =
            self.downsample.as_mut().map_or(x, |(conv, norm)| norm.forward(conv.forward(x), mode));
        (y + shortcut).relu()
    }
}

/// A convolution that keeps the height and width but for its `stride`, and its norm.
fn normalized(
    [inputs, outputs]: [usize; 2],
    kernel: usize,
    stride: usize,
    groups: usize,
) -> Result<(Conv2d<Type>, BatchNorm<Type>)> {
    let options = Conv::new().stride(stride).padding(kernel / 2).groups(groups);
    let weight = floats(&[outputs, inputs / groups, kernel, kernel])?;
    let vector = || floats(&[outputs]);
    let norm = BatchNorm {
        weight: vector()?,
        bias: vector()?,
        running_mean: vector()?,
        running_var: vector()?,
        num_batches_tracked: ty("i64[]")?,
        momentum: 0.1,
        epsilon: 1e-5,
    };
    Ok((Conv2d { weight, bias: None, options }, norm))
}

impl Block<Type> {
    /// A block whose middle convolution has `inner` channels in `groups`, if it is a bottleneck.
    fn new([inputs, outputs]: [usize; 2], stride: usize, bottleneck: Bottleneck) -> Result<Self> {
        let ((conv1, bn1), (conv2, bn2), third) = match bottleneck {
            None => (
                normalized([inputs, outputs], 3, stride, 1)?,
                normalized([outputs; 2], 3, 1, 1)?,
                None,
            ),
            Some((groups, inner)) => (
                normalized([inputs, inner], 1, 1, 1)?,
                normalized([inner; 2], 3, stride, groups)?,
                Some(normalized([inner, outputs], 1, 1, 1)?),
            ),
        };
        let (conv3, bn3) = third.unzip();
        let downsample = (stride > 1 || inputs != outputs).then_some(normalized(
            [inputs, outputs],
            1,
            stride,
            1,
        )?);
        Ok(Self { conv1, bn1, conv2, bn2, conv3, bn3, downsample })
    }
}

impl ResNet<Type> {
    /// The types of the f32 model that timm's `config` describes, which is enough to trace it.
    #[track_caller]
    pub fn blueprint(config: &Config) -> Result<Self> {
        located(|| Self::new(config))
    }

    fn new(config: &Config) -> Result<Self> {
        let name = config
            .architecture("a timm ResNet", &Vec::from_iter(ARCHITECTURES.iter().map(|x| x.0)))?;
        let known = Vec::from_iter(ARCHITECTURES.iter().map(|x| (x.0, (x.1, x.2))));
        let (depths, bottleneck) = config.look_up("architecture", name, &known)?;
        config.only("global_pool", "avg")?;
        let changes = config.section("model_args")?;
        let unused = ["drop_rate", "drop_path_rate", "drop_block_rate", "zero_init_last"];
        changes
            .only_known(&[["layers", "channels", "in_chans", "num_classes"], unused].concat())?;
        let depths = changes.get("layers")?.unwrap_or(depths);
        let widths = changes.get("channels")?.unwrap_or([64, 128, 256, 512]);

        let (conv1, bn1) = normalized([changes.size_or("in_chans", 3)?, 64], 7, 2, 1)?;
        let mut channels = 64;
        let mut stage = |index: usize| -> Result<Vec<_>> {
            let width = changes.counted("channels", widths[index], 1 << 16)?;
            let outputs = if bottleneck.is_some() { 4 * width } else { width };
            let inner = bottleneck.map(|(groups, base)| (groups, width * base / 64 * groups));
            let block = |place| {
                let stride = if index > 0 && place == 0 { 2 } else { 1 };
                Block::new([std::mem::replace(&mut channels, outputs), outputs], stride, inner)
            };
            (0..changes.counted("layers", depths[index], 256)?).map(block).collect()
        };
        let [layer1, layer2, layer3, layer4] = [stage(0)?, stage(1)?, stage(2)?, stage(3)?];
        let classes = changes.get("num_classes")?.or(config.get("num_classes")?).unwrap_or(1000);
        let fc = (classes > 0).then_some(linear(channels, classes, true)?);
        Ok(Self { conv1, bn1, layer1, layer2, layer3, layer4, fc })
    }
}

impl ResNet<Tensor> {
    /// The model in `repository`, with each weight in the dtype in which it is stored.
    #[track_caller]
    pub fn load(repository: &Repository) -> Result<Self> {
        located(|| {
            let blueprint = ResNet::blueprint(repository.config())?;
            fill(repository.weights()?, &blueprint)
        })
    }
}
