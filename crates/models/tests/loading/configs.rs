//! A field is honoured, or refused by name. `references.rs` has those that are honoured.

use std::fs;

use lawgrad_models::{
    ChatTemplate, Config, Embedder, GenerationConfig, LanguageModel, Pooling, Repository, ResNet,
    SentenceEncoder, Tokenizer,
    code::{
        ARCHITECTURE, CHAT_TEMPLATE, CONFIG, MISSING_FILE, MODEL_INPUT, TOKENIZER, UNKNOWN_MODEL,
        UNSUPPORTED,
    },
};
use lawgrad_ops::{Device, Result, Tree, trace, ty};
use serde_json::json;

use crate::{assert_refused, changed, tiny};

#[test]
fn a_field_that_cannot_be_honoured_is_named() {
    let rope = |fields| json!({ "rope_parameters": fields });
    for (model, changes, code, words) in [
        ("llama", json!({"model_type": "gemma3"}), ARCHITECTURE, "\"gemma3\""),
        ("llama", json!({"model_type": "bert"}), ARCHITECTURE, "not a language model"),
        ("llama", json!({"quantization_config": {"bits": 4}}), UNSUPPORTED, "quantization_config"),
        (
            "llama",
            json!({"rope_scaling": {"type": "dynamic", "factor": 2}}),
            UNSUPPORTED,
            "rope_scaling.type",
        ),
        ("llama", rope(json!({"rope_type": "longrope"})), UNSUPPORTED, "rope_parameters.rope_type"),
        (
            "llama",
            rope(json!({"rope_type": "yarn", "factor": 2, "mscale": 1})),
            UNSUPPORTED,
            "mscale",
        ),
        (
            "llama",
            rope(json!({"full_attention": {}})),
            UNSUPPORTED,
            "rope_parameters.full_attention",
        ),
        (
            "llama",
            rope(json!({"rope_type": "linear"})),
            CONFIG,
            "rope_parameters.factor is missing",
        ),
        ("llama", rope(json!({"rope_theta": -1})), CONFIG, "rope_theta must be positive"),
        ("llama", json!({"partial_rotary_factor": 0.5}), UNSUPPORTED, "partial_rotary_factor"),
        ("llama", json!({"rope_interleaved": true}), UNSUPPORTED, "rope_interleaved"),
        ("llama", json!({"sliding_window": 4}), UNSUPPORTED, "sliding_window"),
        ("llama", json!({"is_causal": false}), UNSUPPORTED, "is_causal"),
        ("llama", json!({"hidden_act": "relu2"}), UNSUPPORTED, "hidden_act"),
        ("llama", json!({"hidden_size": null}), CONFIG, "hidden_size is missing"),
        ("llama", json!({"hidden_size": "16"}), CONFIG, "hidden_size has an invalid type"),
        ("llama", json!({"num_attention_heads": 0}), CONFIG, "num_attention_heads must be from 1"),
        ("llama", json!({"num_key_value_heads": 3}), CONFIG, "num_key_value_heads must divide"),
        (
            "llama",
            json!({"num_hidden_layers": 1u64 << 40}),
            CONFIG,
            "num_hidden_layers must be from 1 to 1024",
        ),
        ("llama", json!({"head_dim": 5}), CONFIG, "head_dim must be even"),
        ("llama", json!({"num_hidden_layers": 1}), 225, "model.layers.1.mlp.up_proj.weight"),
        ("llama", json!({"head_dim": 4}), 225, "misshapen"),
        ("llama3", json!({"tie_word_embeddings": false}), 225, "lm_head.weight"),
        (
            "qwen2",
            json!({"layer_types": ["full_attention", "chunked_attention"]}),
            UNSUPPORTED,
            "layer_types",
        ),
        ("qwen2", json!({"layer_types": ["full_attention"]}), CONFIG, "layer_types must have 2"),
        ("gpt2", json!({"add_cross_attention": true}), UNSUPPORTED, "add_cross_attention"),
        ("bert", json!({"model_type": "mpnet"}), ARCHITECTURE, "\"mpnet\""),
        (
            "bert",
            json!({"position_embedding_type": "relative_key"}),
            UNSUPPORTED,
            "position_embedding_type",
        ),
        ("bert", json!({"is_decoder": true}), UNSUPPORTED, "is_decoder"),
        ("resnet", json!({"architecture": "resnet50d"}), ARCHITECTURE, "\"resnet50d\""),
        ("resnet", json!({"global_pool": "max"}), UNSUPPORTED, "global_pool"),
        (
            "resnet",
            json!({"model_args": {"output_stride": 8}}),
            UNSUPPORTED,
            "model_args.output_stride",
        ),
    ] {
        let folder = changed(model, "config.json", changes);
        let repository = Repository::open(folder.path()).unwrap();
        match model {
            "bert" => assert_refused(SentenceEncoder::load(&repository), code, words),
            "resnet" => assert_refused(ResNet::load(&repository), code, words),
            _ => assert_refused(LanguageModel::load(&repository), code, words),
        }
    }
}

#[test]
fn a_sentence_pipeline_that_cannot_be_honoured_is_named() {
    let module = |kind: &str, path: &str| json!({"type": format!("models.{kind}"), "path": path});
    let pooled = |last| json!([module("Transformer", ""), module("Pooling", "1_Pooling"), last]);
    let pooled_at = |path| json!([module("Transformer", ""), module("Pooling", path)]);
    for (file, changes, code, words) in [
        ("modules.json", pooled(module("Dense", "2_Dense")), UNSUPPORTED, "models.Dense"),
        ("modules.json", pooled_at("absent"), MISSING_FILE, "absent/config.json"),
        ("modules.json", pooled_at(".."), MISSING_FILE, "not the name of a file within"),
        ("1_Pooling/config.json", json!({"pooling_mode": "median"}), UNSUPPORTED, "pooling_mode"),
        (
            "config_sentence_transformers.json",
            json!({"truncate_dim": 8}),
            UNSUPPORTED,
            "truncate_dim",
        ),
        ("tokenizer.json", json!({"model": 3}), TOKENIZER, "tokenizer.json cannot be loaded"),
    ] {
        let folder = changed("bert", file, changes);
        assert_refused(
            Embedder::load(&Repository::open(folder.path()).unwrap(), Device::Cpu),
            code,
            words,
        );
    }
}

#[test]
fn a_sentence_pipeline_is_read_in_each_spelling() -> Result<()> {
    let folder = changed("bert", "1_Pooling/config.json", json!({"pooling_mode": ["mean", "cls"]}));
    let model = SentenceEncoder::load(&Repository::open(folder.path())?)?;
    assert_eq!((model.pooling, model.normalize), (vec![Pooling::Mean, Pooling::First], true));
    let bare = SentenceEncoder::load(&Repository::open(tiny("roberta"))?)?;
    assert_eq!(
        (bare.bert.context(), bare.pooling, bare.normalize),
        (126, vec![Pooling::Mean], false)
    );

    let prompts = json!({"prompts": {"query": "ask "}, "default_prompt_name": "query"});
    let folder = changed("bert", "config_sentence_transformers.json", prompts);
    let prompted = Embedder::load(&Repository::open(folder.path())?, Device::Cpu)?;
    let plain = Embedder::load(&Repository::open(tiny("bert"))?, Device::Cpu)?;
    assert_eq!(prompted.embed(&["me"])?, plain.embed(&["ask me"])?);
    assert_eq!(plain.embed(&[""; 0])?.shape(), [0, 96]);
    Ok(())
}

#[test]
fn advice_on_generation_is_read_and_what_is_ignored_is_named() -> Result<()> {
    let folder =
        changed("qwen2", "generation_config.json", json!({"num_beams": 4, "typical_p": 1.0}));
    let GenerationConfig { sampling, stop, ignored, .. } =
        GenerationConfig::load(&Repository::open(folder.path())?)?;
    assert_eq!((sampling.temperature, sampling.top_k, sampling.repetition_penalty), (0.7, 20, 1.3));
    assert_eq!((stop, ignored), (vec![1, 2], vec!["num_beams"]));
    Ok(())
}

#[test]
fn a_chat_template_that_fails_says_why() -> Result<()> {
    let template = ChatTemplate::load(&Repository::open(tiny("llama"))?)?;
    assert_refused(template.render(&[("robot", "")]), CHAT_TEMPLATE, "unknown role robot");
    assert_refused(
        ChatTemplate::load(&Repository::open(tiny("gpt2"))?),
        CHAT_TEMPLATE,
        "has no chat template",
    );
    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    let folder = changed(
        "gpt2",
        "tokenizer_config.json",
        json!({"chat_template": [{"name": "default", "template": endless}]}),
    );
    assert_refused(
        ChatTemplate::load(&Repository::open(folder.path())?)?.render(&[]),
        CHAT_TEMPLATE,
        "fuel",
    );
    Ok(())
}

#[test]
fn what_is_not_a_model_is_explained() -> Result<()> {
    assert_refused(Repository::open(tiny("absent")), UNKNOWN_MODEL, "neither a folder nor");
    assert_refused(Repository::open(tiny("gpt2/config.json")), UNKNOWN_MODEL, "is a file");
    assert_refused(Repository::open(tiny("")), MISSING_FILE, "has no config.json");
    assert_refused(
        Tokenizer::load(&Repository::open(tiny("mistral"))?),
        MISSING_FILE,
        "tokenizer.json",
    );
    assert_refused(Config::parse("{\n\"a\": }"), CONFIG, "line 2");
    let folder = changed("gpt2", "config.json", json!({}));
    fs::rename(folder.path().join("model.safetensors"), folder.path().join("pytorch_model.bin"))
        .unwrap();
    assert_refused(
        LanguageModel::load(&Repository::open(folder.path())?),
        MISSING_FILE,
        "pickles are not read",
    );
    Ok(())
}

#[test]
fn a_blueprint_traces_for_all_sizes_and_refuses_wrong_input() -> Result<()> {
    let model = LanguageModel::blueprint(Repository::open(tiny("mistral"))?.config())?;
    let with = |ids, mask: Option<&str>| {
        let inputs = (model.types(), model.cache_types()?, ty(ids)?, mask.map(ty).transpose()?);
        trace(inputs, |(model, mut cache, ids, mask)| {
            (model.hidden(ids, mask, Some(&mut cache)), cache)
        })
    };
    let traced = with("i64[batch, n]", Some("bool[batch, past + n]"))?;
    let outputs = Vec::from_iter(traced.signature().outputs.iter().map(|port| port.ty.clone()));
    assert_eq!(outputs[..2], [ty("f32[batch, n, 16]")?, ty("f32[batch, 1, past + n, 4]")?]);
    assert_refused(with("f32[batch, n]", None), MODEL_INPUT, "integer tokens");
    assert_refused(with("u32[n]", None), MODEL_INPUT, "[batch, length]");
    assert_refused(with("u32[batch, n]", Some("bool[n]")), MODEL_INPUT, "a mask needs");
    Ok(())
}
