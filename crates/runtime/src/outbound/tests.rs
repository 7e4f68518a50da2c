use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{HandshakeKind, ServerConfig, crypto};

use super::*;

/// Sends a request to a server that answers with `head`, and then repeats `filler` for ever.
async fn ask(
    head: &'static str,
    filler: &'static str,
    deadline: Duration,
) -> Result<u16, HttpError> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
        socket.write_all(head.as_bytes()).await.unwrap();
        while !filler.is_empty() && socket.write_all(filler.as_bytes()).await.is_ok() {}
        std::future::pending::<()>().await;
    });
    let request = Request::get(url).body(Bytes::new()).unwrap();
    let client = HttpClient::new(&Trust::nobody()).unwrap();
    let response = client.send(request, Limits::new(deadline, 1000)).await;
    response.map(|response| response.status().as_u16())
}

const LONG: Duration = Duration::from_mins(1);

#[tokio::test]
async fn a_redirect_is_returned_and_not_followed() {
    let head = "HTTP/1.1 307 Moved\r\nlocation: /other\r\ncontent-length: 0\r\n\r\n";
    assert_eq!(ask(head, "", LONG).await, Ok(307));
}

#[tokio::test]
async fn a_body_without_end_is_cut_off() {
    let answer = ask("HTTP/1.1 200 OK\r\n\r\n", "0123456789", LONG).await;
    assert_eq!(answer, Err(HttpError::TooLarge(1000)));
}

#[tokio::test]
async fn the_deadline_covers_the_head_and_the_body() {
    let short = Duration::from_millis(50);
    for head in ["", "HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nab"] {
        assert_eq!(ask(head, "", short).await, Err(HttpError::TimedOut(short)));
    }
}

#[tokio::test]
async fn a_session_is_resumed_until_its_certificate_is_due_to_be_checked_again() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "it is the provider that the binary has")]
    let provider = Arc::new(crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let trust = Trust::authorities(identity.cert.pem().as_bytes()).unwrap();
    let client = HttpClient::new(&trust).unwrap();

    let is_resumed_after = async |pause| {
        tokio::time::pause();
        tokio::time::advance(pause).await;
        tokio::time::resume();
        let serve = async {
            let (socket, _) = listener.accept().await.unwrap();
            let mut socket = tls.accept(socket).await.unwrap();
            assert!(socket.read(&mut [0; 1024]).await.unwrap() > 0);
            let head = b"HTTP/1.1 204 No Content\r\n\r\n";
            socket.write_all(head).await.unwrap();
            socket.flush().await.unwrap();
            socket
        };
        let request = Request::get(&url).body(Bytes::new()).unwrap();
        let (socket, response) = tokio::join!(serve, client.send(request, Limits::new(LONG, 0)));
        response.unwrap();
        socket.get_ref().1.handshake_kind() == Some(HandshakeKind::Resumed)
    };
    let pause = sessions::LIFETIME * 2 / 5;
    for expected in [false, true, true, false, true] {
        assert_eq!(is_resumed_after(pause).await, expected);
    }
}

#[test]
fn unusable_credentials_and_certificates_are_refused() {
    assert!(Credential::bearer("a\nb").is_none());
    assert!(Credential::basic("a:b", "c").is_none());
    assert_eq!(Credential::basic("a", "b").unwrap().0, "Basic YTpi");
    assert!(Trust::authorities(b"not PEM").is_none());
}
