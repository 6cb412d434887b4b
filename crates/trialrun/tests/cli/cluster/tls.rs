//! A Temporal service that wants TLS, and an API key or a client's certificate. Here that is nginx,
//! before the development server.

use std::net::TcpStream;
use std::process::Command;

use super::servers::printed;
use super::{Servers, Worker, machine, submitter, task};
use crate::runs::column;
use crate::support::server::{Stopped, free_port, wait_until};
use crate::support::{Project, needs, testbed};

const API_KEY: &str = "not-an-api-key";

/// Makes `ca.pem`, and `NAME.pem` with `NAME.key` for the server and a client.
const CERTIFICATES: &str = "
    new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
        -subj /CN=$1 -keyout $1.key -out $1.pem \"${@:2}\"; }
    new ca
    for name in server client; do
        new $name -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
            -addext subjectAltName=IP:127.0.0.1
    done";

fn front(folder: &Project, port: u16, temporal: u16) -> Option<Stopped> {
    let nginx = testbed().join("nginx/usr/sbin/nginx");
    needs("nginx", nginx.exists().then_some(()))?;
    printed(Command::new("bash").args(["-ec", CERTIFICATES]).current_dir(folder.path("")));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off;
            client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
            uwsgi_temp_path .; scgi_temp_path .;
            server {{
                listen 127.0.0.1:{port} ssl http2;
                ssl_certificate server.pem; ssl_certificate_key server.key;
                ssl_client_certificate ca.pem; ssl_verify_client optional;
                grpc_read_timeout 5m;
                location / {{
                    if ($ssl_client_verify = SUCCESS) {{ break; }}
                    if ($http_authorization != 'Bearer {API_KEY}') {{
                        add_header content-type application/grpc;
                        add_header grpc-status 16;
                        add_header grpc-message 'Who are you?';
                        return 204;
                    }}
                    grpc_pass 127.0.0.1:{temporal};
                }}
            }}
        }}"
    );
    folder.write("nginx.conf", config);
    let mut command = Command::new(nginx);
    command.args(["-c", "nginx.conf", "-p"]).arg(folder.path(""));
    let process = Stopped(command.spawn().unwrap());
    wait_until("nginx's start", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    Some(process)
}

#[test]
fn a_service_is_reached_over_tls_with_an_api_key_or_a_certificate() {
    let Some(servers) = Servers::start() else { return };
    let (files, port) = (Project::new(), free_port());
    let Some(_front) = front(&files, port, servers.temporal) else { return };
    let file = |name: &str| files.path(name).display().to_string();
    let [project, machine] = [submitter(&servers), machine(&servers)].map(|it| {
        it.env("TRIALRUN_CLUSTER", format!("127.0.0.1:{port}"))
            .env("TEMPORAL_TLS_SERVER_CA_CERT_PATH", file("ca.pem"))
    });
    let machine = machine
        .env("TEMPORAL_TLS_CLIENT_CERT_PATH", file("client.pem"))
        .env("TEMPORAL_TLS_CLIENT_KEY_PATH", file("client.key"));
    let _a = Worker::start(&machine, "a", 1);
    task(&project, "t");
    let line = "run tasks -a oracle";

    let project = project.env("TEMPORAL_API_KEY", "a-wrong-api-key");
    let refused = project.run(line).expect(2).says("Who are you?").says("TEMPORAL_");
    assert!(!refused.stderr.contains("a-wrong-api-key"), "{refused}");
    let project = project.env("TEMPORAL_API_KEY", API_KEY);
    assert_eq!(column(&project.json(line, 0), "score"), [1.0]);
    let project = project.env("TEMPORAL_TLS_SERVER_CA_CERT_PATH", file("client.pem"));
    project.run(line).expect(2).says("UnknownIssuer");
}
