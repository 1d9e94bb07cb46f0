use super::*;

const BODY: &str = "k3Zq8Lm2Xv9Rt4Bn7Wc1Yd6Hs5Jf0GaPeUoI";

fn pem(inside: &str) -> String {
    format!("-----BEGIN RSA {0}-----{inside}-----END RSA {0}-----", "PRIVATE KEY")
}

#[test]
fn tokens_and_keys_are_found() {
    for text in [
        format!("key = \"ghp_{BODY}\""),
        format!("AKIA{}", BODY[..16].to_uppercase()),
        format!("sk-ant-api03-{BODY}"),
        format!("ghs_15368_eyJ{BODY}.{BODY}"),
        format!("AQ.Ab8RN6{BODY}{BODY}"),
        format!("glcbt-64_{BODY}"),
        format!("xoxe-1-{BODY}"),
        format!("whsec_{BODY}"),
        format!("SG.{}.{}", &BODY[..22], &BODY.repeat(2)[..43]),
        format!("\x1b[1;32mghp_{BODY}"),
        pem(&format!("\n{BODY}\n")),
        pem(&format!("\\n{BODY}\\n")),
        pem(&format!("\" +\n\"{BODY}{BODY}\" +\n\"")),
    ] {
        assert!(contains_secret(text.as_bytes()), "{text}");
        assert!(!redact(&text).to_lowercase().contains(&BODY[..16].to_lowercase()));
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(contains_secret(&utf16));
    }
}

#[test]
fn ordinary_code_and_placeholders_are_not_secrets() {
    for text in [
        "token = get_token()".to_owned(),
        format!("ghp_{}", "x".repeat(36)),
        format!("task-{BODY}{BODY}"),
        "ASIAPACIFICREGIONALOFFICE".to_owned(),
        format!("sk-ant-api03-{}", "x".repeat(48)),
        format!("hooks.slack.com/services/T00000000/B00000000/{}", "X".repeat(24)),
        "glpat-your-gitlab-token-here xapp-onboarder-chartmuseum-service".to_owned(),
        "SG.Infrastructure.Persistence.Repositories.CustomerAccountRepositoryFactory".to_owned(),
        pem("\";\nconst END = \""),
        pem("\n...\n"),
    ] {
        assert!(!contains_secret(text.as_bytes()), "{text}");
    }
}

#[test]
fn only_new_values_count_and_they_have_lines() {
    let old = format!("a = ghp_{BODY}\n");
    let new = format!("{old}\nb = gho_{BODY}\n");
    let found = new_secrets(&RepoPath::new("f"), new.as_bytes(), &digests_of_secrets(old.as_bytes()));
    assert_eq!(found.iter().map(|secret| secret.line).collect::<Vec<_>>(), [3]);
}

#[test]
fn key_stores_are_known_by_their_names() {
    for (name, secret) in [("k.P12", true), ("credentials.py", false), ("id_rsa.pub", false)] {
        assert_eq!(key_store(&RepoPath::new(name)).is_some(), secret, "{name}");
    }
}
