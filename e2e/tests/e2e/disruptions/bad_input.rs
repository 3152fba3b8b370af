//! Requests that the API server would never send, and flags that make no sense.

use ondelete_e2e::webhook::Reviewer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

async fn reviewer(t: &Scenario, replica: &Replica) -> Reviewer {
    Reviewer::over(t.connect_to_webhook(replica.port).await).await
}

#[test]
fn malformed_oversized_and_slow_requests_are_refused_and_hold_up_no_other() {
    scenario(async |t| {
        let (_service, replica) = t.operator_with_webhook(&[]).await;
        let mut good = reviewer(t, &replica).await;
        assert!(good.admits(&t.namespace, "any-0").await);
        let mut silent = TcpStream::connect(("127.0.0.1", replica.port)).await.unwrap();
        let mut stuck = Vec::new();
        for (start, answer) in [
            ("POST /evictions HTTP/1.1\r\nHost", ""),
            ("POST /evictions HTTP/1.1\r\nContent-Length: 10\r\n\r\n{", "HTTP/1.1 408"),
            ("POST /deletes HTTP/1.1\r\nContent-Length: 4000000\r\n\r\n{", "HTTP/1.1 408"),
            ("POST /deletes HTTP/1.1\r\nContent-Length: 5000000\r\n\r\n", "HTTP/1.1 413"),
            ("GET /evictions HTTP/1.1\r\n\r\n", "HTTP/1.1 404"),
        ] {
            for _ in 0..8 {
                let mut stream = t.connect_to_webhook(replica.port).await;
                stream.write_all(start.as_bytes()).await.unwrap();
                stuck.push((stream, answer));
            }
        }
        assert!(good.admits(&t.namespace, "any-0").await);
        assert!(t.reaches_the_webhook().await);

        for body in ["", "{}", "[", r#"{"request": {"uid": 1}}"#, &"[".repeat(100_000)] {
            let (code, said) = reviewer(t, &replica).await.post("/evictions", body.to_owned()).await;
            assert_eq!(code, 400);
            assert_has(&said, &["no AdmissionReview"]);
        }
        for (mut stream, answer) in stuck {
            let mut said = Vec::new();
            _ = stream.read_to_end(&mut said).await;
            assert!(said.starts_with(answer.as_bytes()), "{answer}: {}", String::from_utf8_lossy(&said));
        }
        assert_eq!(silent.read(&mut [0]).await.unwrap(), 0);
        assert!(good.admits(&t.namespace, "any-0").await);
    });
}

#[test]
fn forged_requests_remove_no_pod_and_begin_nothing_that_is_not_covered() {
    scenario(async |t| {
        let (_service, replica) = t.operator_with_webhook(&[]).await;
        let (db, _) = led_by(t, "db-0", 3, merged(covering_drains(), json!({"brokenAfter": "1s"}))).await;
        let other = members(t, "other", 1, json!({"hooks": {"beforePod": [plain("drain")]}})).await;
        let pod = t.get(POD, "db-2").await;
        let mut forger = reviewer(t, &replica).await;
        for name in ["other-0", "db-9", "db-../x", "db-2\n", ""] {
            assert!(forger.admits(&t.namespace, name).await && forger.admits("../kube-system", name).await, "{name:?}");
        }
        assert_eq!(t.get(POLICY, "db").await["metadata"]["annotations"], Value::Null);

        // The worst that they can do: a hook stops the pod, and its clean-up does not bring it back.
        let hold = db.hold("drain");
        assert!(!forger.admits(&t.namespace, "db-2").await && !forger.admits(&t.namespace, "db-2").await);
        db.wait_until_asked("drain", 1).await;
        t.set_fate("db-2", Fate::Unready).await;
        db.answer("green", Answer::Status(503));
        drop(hold);
        db.wait_until_asked("undrain", 1).await;
        t.wait_for_message("db", "PodUnavailable", "db-2 is not Ready since its hooks ran").await;
        db.answer("green", Answer::Status(200));
        roll_a_bystander(t).await;
        assert_eq!(t.get(POD, "db-2").await.uid(), pod.uid());
        assert!(other.asked("drain").is_empty());
    });
}

#[test]
fn flags_that_leave_the_webhook_unreachable_are_refused() {
    scenario(async |t| {
        for (flags, hint) in [
            ("--admission-listen=127.0.0.1:0", "--admission-service"),
            ("--admission-service=a", "--admission-listen"),
            ("--admission-listen=127.0.0.1:0 --admission-url=http://127.0.0.1:1", "expected https://HOST:PORT"),
            (
                "--admission-listen=127.0.0.1:0 --admission-url=https://127.0.0.1:1 --admission-service=a",
                "cannot be used with",
            ),
        ] {
            let output = t.cli(&["run"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>()).await;
            assert_eq!(output.code, Some(2), "{flags}");
            assert_has(&output.stderr, &[hint]);
        }
    });
}
