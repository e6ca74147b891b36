//! Outputs are written atomically, never replace an input, and escape the user's text.

use crate::arrays::create_f64_npy;
use crate::*;

#[test]
fn npy_scores_match_the_numpy_format() {
    let directory = TestDirectory::from_file("c.csv", "x\n1\n2\n6\n");
    directory.run_command("fit c.csv --scores s.NPY");
    assert_eq!(fs::read(directory.get_path("s.NPY")).unwrap(), create_f64_npy("(3, 1)", [-2.0, -1.0, 3.0]));
}

#[test]
fn an_input_is_never_overwritten() {
    let directory = TestDirectory::from_file("c.csv", SAMPLE_TABLE);
    directory.run_command("fit c.csv --model model");
    fs::hard_link(directory.get_path("c.csv"), directory.get_path("link.csv")).unwrap();
    for args in [
        "fit c.csv --scores c.csv",
        "fit c.csv --variables ./c.csv",
        "fit c.csv --scores link.csv",
        "transform model c.csv -o model",
    ] {
        directory.assert_fails_with(args, "it is also an input");
    }
    let redirected_input = fs::File::open(directory.get_path("c.csv")).unwrap();
    let output = directory.create_command("fit --scores c.csv").stdin(redirected_input).output().unwrap();
    assert!(!output.status.success());
    directory.assert_fails_with("fit c.csv --scores out --model ./out", "named for two outputs");
    assert_eq!(directory.read_file("c.csv"), SAMPLE_TABLE);
}

#[test]
fn a_failed_run_leaves_the_directory_unchanged() {
    let directory = TestDirectory::from_file("c.csv", SAMPLE_TABLE)
        .with_file(
            "invalid.csv",
            repeat_sample_rows(400_000, |i| format!("row number {i}")) + "last,1,invalid\n",
        )
        .with_file("s.csv", "previous");
    directory.run_command("fit c.csv --model m.json");
    let original_files = directory.list_files();
    directory.assert_fails_with("transform m.json invalid.csv -o s.csv", "invalid");
    directory
        .assert_fails_with("fit c.csv --model new.json --plot absent/p.svg", "cannot write absent/p.svg");
    directory.assert_fails_with("fit c.csv --model new.json --scores s.xlsx", "the extension is .xlsx");
    for args in ["--plot p.pdf", "--model m.npz", "--variables v.npy", "--scores s.csv.gz"] {
        directory.assert_fails_with(&format!("fit c.csv {args}"), "the extension is");
    }
    assert_eq!(directory.list_files(), original_files);
    assert_eq!(directory.read_file("s.csv"), "previous");
}

#[cfg(unix)]
#[test]
fn writing_to_a_symlink_replaces_its_target() {
    let directory = TestDirectory::from_file("c.csv", SAMPLE_TABLE).with_file("target.csv", "previous");
    std::os::unix::fs::symlink("target.csv", directory.get_path("link.csv")).unwrap();
    directory.run_command("fit c.csv --scores link.csv");
    assert!(
        directory.get_path("link.csv").is_symlink()
            && directory.read_file("target.csv").starts_with("PC1,PC2\n")
    );
}

#[test]
fn a_broken_pipe_exits_silently_and_preserves_output_files() {
    let directory = TestDirectory::from_file("c.csv", SAMPLE_TABLE)
        .with_file("other.csv", SAMPLE_TABLE.replace("23", "33"));
    let run_with_broken_pipe = |args| {
        let (_, writer) = std::io::pipe().unwrap();
        directory.create_command(args).stdout(writer).output().unwrap()
    };
    for args in ["fit c.csv", "fit c.csv --scores - --model m.json", "transform m.json c.csv"] {
        assert_eq!(assert_success(run_with_broken_pipe(args)).1, "");
    }
    assert_eq!(run_with_broken_pipe("verify m.json other.csv").status.code(), Some(1));
}

#[test]
fn formulas_and_delimiters_in_labels_are_escaped() {
    let text = "=name,x\n=1+1,1\n\"@a,\"\"b\"\"\",1\n-5,1\n-x,1\n\"two\nlines\",1\n+1+1,1\n";
    let table = TestDirectory::from_file("t.csv", text).run_command("fit t.csv --scores -").0;
    let labels = ["'=1+1", "\"'@a,\"\"b\"\"\"", "-5", "'-x", "\"two\nlines\"", "'+1+1"];
    assert_eq!(table, format!("'=name,PC1\n{},0.0\n", labels.join(",0.0\n")));
}

#[test]
fn control_characters_are_escaped_in_terminal_output() {
    let name = "\x1b[2J\u{9b}\u{202e}";
    let directory = TestDirectory::from_file("t.csv", format!("a{name},b{name}\n1,p\n2,q\n"));
    for args in ["fit t.csv", "fit t.csv --json", "fit t.csv --drop c"] {
        let output = directory.create_command(args).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    assert_eq!(directory.run_fit("t.csv")["columns"][0], format!("a{name}"));
}

#[test]
fn label_bytes_are_preserved_in_the_scores() {
    let directory = TestDirectory::from_file("t.csv", b"Gr\xf6\xdfe,x\nM\xfcller,1\n\" padded \",3\n");
    directory.run_command("fit t.csv --scores s.csv");
    assert_eq!(
        fs::read(directory.get_path("s.csv")).unwrap(),
        b"Gr\xf6\xdfe,PC1\nM\xfcller,-1.0\n\" padded \",1.0\n"
    );
}

#[cfg(unix)]
#[test]
fn a_redirected_descriptor_is_appended_to() {
    for redirection in ["/dev/stdout >> log", "/dev/fd/3 3>> log"] {
        let directory = TestDirectory::from_file("c.csv", "x\n1\n3\n").with_file("log", "previous\n");
        assert_success(directory.run_shell(&format!("$0 fit c.csv --scores {redirection}")));
        assert!(directory.read_file("log").starts_with("previous\nPC1\n-1.0\n1.0\n"));
    }
}

#[cfg(unix)]
#[test]
fn a_signal_removes_temporary_files() {
    use std::os::unix::process::ExitStatusExt;
    let directory = TestDirectory::from_file("c.csv", SAMPLE_TABLE);
    directory.run_command("fit c.csv --model m.json");
    // SIGINT is not tested, because a test runner in the background ignores it.
    for signal in [libc::SIGTERM, libc::SIGHUP] {
        let mut child =
            directory.create_command("transform m.json -o s.csv").stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(SAMPLE_TABLE.as_bytes()).unwrap();
        let has_content = |name: &String| {
            name.starts_with('.') && fs::read(directory.get_path(name)).is_ok_and(|bytes| !bytes.is_empty())
        };
        while !directory.list_files().iter().any(has_content) {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        assert_success(directory.run_shell(&format!("kill -{signal} {}", child.id())));
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(directory.list_files(), ["c.csv", "m.json"]);
    }
}
