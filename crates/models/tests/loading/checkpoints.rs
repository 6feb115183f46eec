//! The ways in which checkpoints spell one model, and what its weights and cache cost.

use std::collections::BTreeMap;

use lawgrad_io::{Archive, save};
use lawgrad_models::{Bert, Decoder, LanguageModel, Repository};
use lawgrad_ops::{DType, Device, Result, Tensor, Tree};
use serde_json::json;

use crate::{changed, tiny};

/// The tiny model `name`, loaded after `edit` has changed its entries.
fn edited(
    name: &str,
    edit: impl FnOnce(&mut BTreeMap<String, Tensor>),
) -> Result<LanguageModel<Tensor>> {
    let (folder, mut entries) =
        (changed(name, "config.json", json!({})), Archive::open(tiny(name))?.tensors()?);
    edit(&mut entries);
    save(folder.path().join("model.safetensors"), &entries)?;
    LanguageModel::load(&Repository::open(folder.path())?)
}

#[test]
fn a_prefix_and_buffers_may_come_and_go() -> Result<()> {
    for (name, prefix, buffer) in [
        ("gpt2", "transformer.", "h.0.attn.bias"),
        ("llama", "model.", "layers.0.self_attn.rotary_emb.inv_freq"),
    ] {
        let bare = edited(name, |entries| {
            *entries =
                entries.iter().map(|(name, x)| (name.replace(prefix, ""), x.clone())).collect();
            entries.insert(buffer.into(), Tensor::ones(DType::F32, [2]).unwrap());
        })?;
        assert_eq!(bare, edited(name, |_| {})?);
    }
    Ok(())
}

#[test]
fn a_tied_weight_is_one_leaf_unless_the_file_has_two() -> Result<()> {
    const TOKENS: &str = "model.embed_tokens.weight";
    let tied = edited("llama3", |_| {})?;
    assert!(tied.leaves().iter().all(|entry| entry.path != "lm_head.weight"));
    let with_head = |make: fn(&mut BTreeMap<String, Tensor>) -> Tensor| {
        edited("llama3", |entries| {
            let head = make(entries);
            entries.insert("lm_head.weight".into(), head);
        })
    };
    assert_eq!(with_head(|entries| entries[TOKENS].clone())?, tied);
    assert_eq!(with_head(|entries| entries.remove(TOKENS).unwrap())?, tied);
    let untied = with_head(|entries| entries[TOKENS].neg().unwrap())?;
    assert_eq!(untied.leaves().last().unwrap().leaf, &tied.leaves()[0].leaf.neg()?);
    Ok(())
}

#[test]
fn a_saved_model_loads_and_has_the_names_of_transformers() -> Result<()> {
    for name in ["gpt2_options", "qwen3"] {
        let model = LanguageModel::load(&Repository::open(tiny(name))?)?;
        let entries =
            BTreeMap::from_iter(model.leaves().into_iter().map(|x| (x.path, x.leaf.clone())));
        assert_eq!(entries, Archive::open(tiny(name))?.tensors()?);
    }
    let folder = changed("bert_old", "config.json", json!({}));
    let model = Bert::load(&Repository::open(tiny("bert_old"))?)?;
    save(folder.path().join("model.safetensors"), &model)?;
    assert_eq!(Bert::load(&Repository::open(folder.path())?)?, model);
    Ok(())
}

#[test]
fn half_precision_weights_stay_so_and_no_step_widens_a_matrix() -> Result<()> {
    for (name, dtype) in
        [("llama3", DType::BF16), ("llama_biased", DType::F16), ("gpt2_options", DType::BF16)]
    {
        let model = LanguageModel::load(&Repository::open(tiny(name))?)?;
        let plan = Decoder::new(&model, Device::Cpu)?.to_string();
        for weight in model.leaves().into_iter().map(|entry| entry.leaf) {
            assert_eq!(weight.dtype(), dtype);
            let &[rows, columns] = weight.shape() else { continue };
            for widened in [format!("f32[{rows}, {columns}]"), format!("f32[{columns}, {rows}]")] {
                assert!(!plan.contains(&widened), "{name} makes {widened}:\n{plan}");
            }
        }
    }
    Ok(())
}

#[test]
fn the_cache_moves_only_when_its_room_doubles() -> Result<()> {
    for name in ["gpt2", "qwen3"] {
        let model = LanguageModel::load(&Repository::open(tiny(name))?)?;
        let (decoder, mut cache) = (Decoder::new(&model, Device::Cpu)?, model.cache(2)?);
        let mut places = Vec::new();
        for _ in 0..128 {
            decoder.feed(&mut cache, &Tensor::from_array([[3u32], [4]])?)?;
            let place = |leaf: &Tensor| leaf.to_host().unwrap().storage().bytes().as_ptr();
            places.push(Vec::from_iter(cache.leaves().iter().map(|entry| place(entry.leaf))));
        }
        places.dedup();
        assert!(places.len() <= 7, "{name} had {} places", places.len());
    }
    Ok(())
}
