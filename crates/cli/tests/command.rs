//! The command, on the tiny models of `lawgrad-models`.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpListener,
    process::{Command, Stdio},
    thread,
};

use lawgrad::io::Archive;
use serde_json::Value as Json;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/tests/data");

/// The command in the folder of the models, offline and with an empty cache.
fn lawgrad(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lawgrad"));
    command.args(arguments).current_dir(DATA).env_clear();
    command
        .env("HF_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/empty"))
        .env("HF_HUB_OFFLINE", "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit status, the output and the messages.
fn finish(command: &mut Command, input: &[u8]) -> (i32, String, String) {
    let mut child = command.spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let [out, messages] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), out, messages)
}

#[track_caller]
fn output(arguments: &[&str], input: &str) -> (String, String) {
    let (status, out, messages) = finish(&mut lawgrad(arguments), input.as_bytes());
    assert_eq!(status, 0, "{messages}");
    (out, messages)
}

/// What transformers gave for `model`.
fn case(model: &str) -> Json {
    serde_json::from_slice(&fs::read(format!("{DATA}/{model}/case.json")).unwrap()).unwrap()
}

#[test]
fn the_output_is_only_the_continuation_that_transformers_gives() {
    let case = case("gpt2");
    let prompt = case["texts"][0].as_str().unwrap();
    for (given, input) in [(prompt, ""), ("-", prompt)] {
        let (out, messages) = output(&["generate", "gpt2", given, "--max-tokens", "64"], input);
        assert_eq!(case["continuation"], out);
        assert!(messages.contains("64 tokens at") && messages.contains("tokens/s"), "{messages}");
    }
    assert_eq!(output(&["generate", "gpt2", "", "--max-tokens", "0"], "").0, "");
}

#[test]
fn a_seed_repeats_a_sample_and_a_narrow_one_is_greedy() {
    let sample = |more: &[&str]| {
        output(&[&["generate", "gpt2", "a", "--max-tokens", "20"], more].concat(), "")
    };
    let (first, messages) = sample(&["--temperature", "1.5"]);
    let seed = messages.split(';').find_map(|part| part.trim().strip_prefix("seed ")).unwrap();
    assert_eq!(sample(&["--temperature", "1.5", "--seed", seed]).0, first);
    assert_ne!(sample(&["--seed", "1"]).0, sample(&["--seed", "2"]).0);
    assert_eq!(sample(&["--top-p", "0"]).0, sample(&["--temperature", "0", "--seed", "1"]).0);
}

#[test]
fn a_chat_is_spelled_by_the_template() {
    let chat = &case("llama")["chat"];
    let [system, user] = [0, 1].map(|index| chat["messages"][index][1].as_str().unwrap());
    let (_, messages) = output(&["generate", "llama", user, "--chat", "--system", system], "");
    let tokens = chat["tokens"].as_array().unwrap().len();
    assert!(messages.contains(&format!("prompt: {tokens} tokens")), "{messages}");
}

#[test]
fn generation_stops_when_the_context_is_full() {
    let (_, messages) = output(&["generate", "gpt2", &"a".repeat(127)], "");
    assert!(messages.contains("2 tokens at") && messages.contains("context of 128"), "{messages}");
}

#[test]
fn embeddings_are_those_of_transformers_from_arguments_or_lines() {
    let texts: Vec<String> = serde_json::from_value(case("bert")["texts"].clone()).unwrap();
    let texts = Vec::from_iter(texts.iter().map(|text| text.trim_end()));
    let (out, messages) = output(&[&["embed", "bert"], &texts[..]].concat(), "");
    assert!(messages.contains("1 of 6 texts ran past"), "{messages}");
    let found = Vec::from_iter(
        out.lines().flat_map(|line| serde_json::from_str::<Vec<f32>>(line).unwrap()),
    );
    let expected = Archive::open(format!("{DATA}/bert/expected.safetensors"))
        .unwrap()
        .get("embeddings")
        .unwrap();
    assert_eq!([out.lines().count(), found.len()], [6, 6 * 96]);
    assert!(found.iter().zip(expected.to_vec::<f32>().unwrap()).all(|(a, b)| (a - b).abs() < 1e-5));
    for input in [texts.join("\n"), format!("\u{feff}{}\r\n", texts.join("\r\n"))] {
        assert_eq!(output(&["embed", "bert"], &input).0, out);
    }
    assert_eq!(output(&["embed", "bert"], "").0, "");
}

#[test]
fn a_line_is_answered_before_the_next_is_written() {
    let mut child = lawgrad(&["embed", "bert"]).spawn().unwrap();
    let (mut input, mut lines) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for text in ["one", "two"] {
        writeln!(input, "{text}").unwrap();
        assert_eq!(lines.next().unwrap().unwrap() + "\n", output(&["embed", "bert", text], "").0);
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_failure_says_what_to_do() {
    let long = "a".repeat(129);
    for (arguments, words) in [
        (&["generate", "gpt2", &long][..], "129 tokens, but the model's context holds 128"),
        (&["generate", "bert", "a"], "one of gpt2, llama"),
        (&["embed", "resnet", "a"], "one of bert, "),
        (&["generate", "gpt2", "a", "--chat"], "has no chat template"),
        (&["generate", "gpt2", "a", "--temperature", "-1"], "must be a number 0 or more"),
        (&["generate", "./absent", "a"], "name a folder"),
        (&["embed", "some/model", "a"], "unset HF_HUB_OFFLINE"),
    ] {
        let (status, out, messages) = finish(&mut lawgrad(arguments), b"");
        assert!(status == 1 && out.is_empty() && messages.contains(words), "{status}: {messages}");
        assert!(!messages.contains(".rs:"), "{messages}");
    }
    let (status, out, messages) = finish(&mut lawgrad(&["embed", "bert"]), b"good\nbad \xff\n");
    assert!(status == 1 && out.lines().count() == 1 && messages.contains("line 2"), "{messages}");
}

#[test]
fn a_hub_that_hangs_up_is_a_message() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    let mut command = lawgrad(&["generate", "some/model", "a"]);
    let (status, _, messages) =
        finish(command.env("HF_ENDPOINT", endpoint).env_remove("HF_HUB_OFFLINE"), b"");
    assert!(status == 1 && messages.contains("check the network"), "{messages}");
}

#[test]
fn a_closed_pipe_ends_the_command_cleanly() {
    for arguments in [["generate", "gpt2", "a"], ["embed", "bert", "a"]] {
        let closed = || io::pipe().unwrap().1;
        let (status, _, messages) = finish(lawgrad(&arguments).stdout(closed()), b"");
        assert!(status == 0 && messages.contains("the pipe was closed"), "{messages}");
        assert_eq!(finish(lawgrad(&arguments).stdout(closed()).stderr(closed()), b"").0, 0);
    }
}
