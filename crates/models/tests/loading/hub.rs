//! The cache, and downloading into it.

use std::{collections::BTreeMap, fs, path::Path, thread, time::Duration};

use lawgrad_models::{
    Hub, LanguageModel, Repository, SentenceEncoder,
    code::{HUB, MISSING_FILE, NETWORK, OFFLINE, UNKNOWN_MODEL},
};
use lawgrad_ops::{Result, Tensor};
use tempfile::TempDir;

use crate::{
    assert_refused,
    server::{COMMIT, Server},
    tiny,
};

/// A server, an empty cache, and the settings that name them.
fn fresh() -> (Server, TempDir, Hub) {
    let (server, home) = (Server::start(), tempfile::tempdir().unwrap());
    let variables = BTreeMap::from([
        ("HF_ENDPOINT", server.address.clone()),
        ("HF_HOME", home.path().display().to_string()),
    ]);
    let hub = Hub::from_variables(|name| variables.get(name).cloned());
    (server, home, hub)
}

#[track_caller]
fn load(name: impl AsRef<Path>, hub: &Hub) -> Result<LanguageModel<Tensor>> {
    LanguageModel::load(&Repository::open_with(name, hub)?)
}

#[test]
fn a_download_is_laid_out_as_python_lays_it_out_and_is_made_once() -> Result<()> {
    let (server, home, hub) = fresh();
    let expected = SentenceEncoder::load(&Repository::open(tiny("bert"))?)?;
    let load = |hub| {
        let repository = Repository::open_with("tiny/bert", hub)?;
        assert_eq!(repository.find("absent.json")?, None);
        SentenceEncoder::load(&repository)
    };
    assert_eq!(load(&hub)?, expected);
    let root = home.path().join("hub/models--tiny--bert");
    assert_eq!(fs::read_to_string(root.join("refs/main")).unwrap(), COMMIT);
    assert!(root.join(format!(".no_exist/{COMMIT}/absent.json")).is_file());
    let link = fs::read_link(root.join(format!("snapshots/{COMMIT}/1_Pooling/config.json")));
    assert!(!cfg!(unix) || link.unwrap().starts_with("../../../blobs"));

    server.state().requests.clear();
    let offline = Hub { offline: true, ..hub.clone() };
    assert_eq!((load(&hub)?, load(&offline)?), (expected.clone(), expected));
    assert_eq!(server.state().requests, [""; 0]);
    Ok(())
}

#[test]
fn shards_revisions_and_renamed_models_download() -> Result<()> {
    let (_server, _home, hub) = fresh();
    let expected = load(tiny("llama_biased"), &hub)?;
    for name in [
        &format!("tiny/llama_biased@{COMMIT}"),
        "tiny/llama_biased@refs/pr/1",
        "renamed/llama_biased",
    ] {
        assert_eq!(load(name, &hub)?, expected);
    }
    Ok(())
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_its_storage() -> Result<()> {
    let ((server, _home, hub), storage) = (fresh(), Server::start());
    server.state().storage = Some(storage.address.clone());
    let hub = Hub { token: Some("made-up".into()), ..hub };
    assert_eq!(load("tiny/llama", &hub)?, load(tiny("llama"), &hub)?);
    assert!(
        server
            .state()
            .requests
            .iter()
            .all(|request| request.contains("authorization: bearer made-up"))
    );
    let stored = storage.state().requests.clone();
    assert!(stored.len() == 1 && !stored[0].contains("made-up"), "{stored:?}");
    assert!(!format!("{hub:?}").contains("made-up"));
    Ok(())
}

#[test]
fn a_download_that_breaks_off_goes_on_from_where_it_stopped() -> Result<()> {
    let (server, _home, hub) = fresh();
    server.state().limits = Some((5000, 1000));
    assert_refused(load("tiny/gpt2", &hub), NETWORK, "run again");
    assert_refused(
        load("tiny/gpt2", &Hub { offline: true, ..hub.clone() }),
        OFFLINE,
        "model.safetensors",
    );
    *server.state() = Default::default();
    assert_eq!(load("tiny/gpt2", &hub)?, load(tiny("gpt2"), &hub)?);
    assert!(server.state().requests.last().unwrap().contains("range: bytes=5000-"));
    Ok(())
}

#[test]
fn downloads_at_the_same_time_fetch_a_file_once() -> Result<()> {
    let (server, _home, hub) = fresh();
    let expected = load(tiny("gpt2"), &hub)?;
    thread::scope(|scope| {
        (0..4).for_each(|_| {
            _ = scope.spawn(|| assert_eq!(load("tiny/gpt2", &hub).unwrap(), expected))
        })
    });
    let fetches =
        |request: &&String| request.starts_with("get") && request.contains("model.safetensors");
    assert_eq!(server.state().requests.iter().filter(fetches).count(), 1);
    Ok(())
}

#[test]
fn a_cached_model_needs_no_hub_and_a_listed_file_is_not_guessed_away() -> Result<()> {
    let (server, home, hub) = fresh();
    load("tiny/gpt2", &hub)?;
    *server.state() = crate::server::State { answer: Some(String::new()), ..Default::default() };
    let repository = Repository::open_with("tiny/gpt2", &hub)?;
    assert_eq!([repository.find("modules.json")?, repository.find("other.json")?], [None, None]);
    assert_refused(repository.file("tokenizer.json"), NETWORK, "cannot be reached");
    assert_eq!(server.state().requests.len(), 1);

    let trees = home.path().join("hub/models--tiny--gpt2/trees");
    fs::create_dir(&trees).unwrap();
    fs::write(trees.join(format!("{COMMIT}.json")), r#"{"files": {"modules.json": {}}}"#).unwrap();
    assert_refused(repository.find("modules.json"), NETWORK, "cannot be reached");
    assert_refused(repository.file("tokenizer.json"), MISSING_FILE, "has no tokenizer.json");
    Ok(())
}

#[test]
fn each_failure_says_what_to_do() {
    let (server, _home, hub) = fresh();
    let open = |name| Repository::open_with(name, &hub);
    assert_refused(
        Repository::open_with("tiny/gpt2", &Hub { offline: true, ..hub.clone() }),
        OFFLINE,
        "unset HF_HUB_OFFLINE",
    );
    for name in ["", "a/b/c", "../absent", "a/b@../c", "a--b", "a b", "hub://a/b"] {
        assert_refused(open(name), UNKNOWN_MODEL, "neither a folder nor");
    }
    assert_eq!(server.state().requests, [""; 0]);
    assert_refused(open("other/gpt2"), UNKNOWN_MODEL, "set HF_TOKEN");
    assert_refused(open("tiny/gpt2@v9"), UNKNOWN_MODEL, "no such revision");
    assert_refused(open("tiny/absent"), UNKNOWN_MODEL, "no config.json");
    for (answer, code, words) in [
        ("", NETWORK, "check the network"),
        ("403 Forbidden\r\nx-error-code: GatedRepo", HUB, "accept its terms"),
        ("503 Service Unavailable", HUB, "try again later"),
        ("200 OK", HUB, "names no commit"),
        (&format!("200 OK\r\nx-repo-commit: {COMMIT}\r\netag: a/b"), HUB, "names no commit"),
        ("307 Again\r\nlocation: /again", HUB, "redirects without end"),
    ] {
        server.state().answer = Some(answer.into());
        assert_refused(open("tiny/gpt2"), code, words);
    }
}

#[test]
fn the_environment_is_read_as_python_reads_it() {
    let home = tempfile::tempdir().unwrap();
    let with = |set: &[(&str, &str)]| {
        let user = [("HOME", home.path().to_str().unwrap())];
        Hub::from_variables(|name| {
            set.iter().chain(&user).find(|x| x.0 == name).map(|x| x.1.into())
        })
    };
    let all = [
        ("HF_HUB_CACHE", "~/a"),
        ("HUGGINGFACE_HUB_CACHE", "~/b"),
        ("HF_HOME", "~/c"),
        ("XDG_CACHE_HOME", "~/d"),
    ];
    for (first, cache) in
        ["a", "b", "c/hub", "d/huggingface/hub", ".cache/huggingface/hub"].iter().enumerate()
    {
        assert_eq!(with(&all[first..]).cache, home.path().join(cache));
    }
    let offline =
        ["1", "true", "Yes", "0", ""].map(|value| with(&[("HF_HUB_OFFLINE", value)]).offline);
    assert_eq!(offline, [true, true, true, false, false]);
    assert_eq!(with(&[("HF_HUB_ETAG_TIMEOUT", "3")]).answer_timeout, Duration::from_secs(3));
    fs::write(home.path().join("token"), "stored\n").unwrap();
    assert_eq!(with(&[("HF_HOME", "~")]).token.as_deref(), Some("stored"));
    assert_eq!(with(&[("HF_HOME", "~"), ("HF_TOKEN", "given")]).token.as_deref(), Some("given"));
    assert_eq!(with(&[("HF_HOME", "~"), ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")]).token, None);
}
