//! Serves one fixed answer until it is killed. Usage: `trialrun-scripted [TEXT]`.

use trialrun_scripted::{Answer, Server};

fn main() {
    let text = std::env::args().nth(1).unwrap_or_else(|| "Done.".to_owned());
    let server = Server::start_without_history(move |_| Answer::text(&text));
    println!("{}", server.url());
    loop {
        std::thread::park();
    }
}
