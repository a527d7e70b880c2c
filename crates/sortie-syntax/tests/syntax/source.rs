use sortie_syntax::{Source, Span};

#[test]
fn every_encoding_reads_as_the_clean_text() {
    let clean = "a: café\nb: 😀\n";
    let windows = format!("\u{FEFF}{}", clean.replace('\n', "\r\n"));
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let encodings: [Vec<u8>; 7] = [
        format!("\u{FEFF}{windows}").into_bytes(),
        windows.clone().into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(clean, u16::to_le_bytes),
        utf16(clean, u16::to_be_bytes),
    ];
    for bytes in encodings {
        assert_eq!(Source::decode("f", bytes).unwrap().text(), clean);
    }
}

#[test]
fn what_is_not_text_is_refused_with_the_cause() {
    let cases: [(&[u8], &str); 4] = [
        (b"a\ncaf\xE9\n", "line 2 is not valid UTF-8 (byte 0xE9)"),
        (b"abc\n\n\0", "line 3 has a NUL byte"),
        (b"\xFF\xFEa\0b", "damaged UTF-16"),
        (b"\xFF\xFE\0\0a\0\0\0", "UTF-32"),
    ];
    for (bytes, cause) in cases {
        let error = Source::decode("f", bytes).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn the_size_limit_holds_for_files_and_endless_streams() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "12345").unwrap();
    assert_eq!(Source::read(&file, 5).unwrap().text(), "12345");
    assert_eq!(Source::read(&file, 4).unwrap_err().code, "source::too_large");
    let error = Source::read_from("f", std::io::repeat(b'a'), 1 << 20).unwrap_err();
    assert_eq!(error.message, "f is larger than the limit of 1 MiB");
}

#[test]
fn positions_count_characters_and_survive_bad_ranges() {
    let source = Source::new("f", "a\néé x\n");
    let span = Span::new(&source, 7..8);
    assert_eq!((span.text(), span.line(), span.column()), ("x", 2, 4));
    assert_eq!(Span::new(&source, 3..5).text(), "éé");
    assert_eq!(Span::new(&source, 50..90).text(), "");
}
