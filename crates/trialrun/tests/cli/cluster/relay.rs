//! A cable between a worker and a server, to pull out.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, RwLock, RwLockWriteGuard};
use std::thread;

#[derive(Clone, Default)]
pub struct Relay(Arc<RwLock<()>>);

impl Relay {
    /// Gives an address that leads to this port of the loopback.
    pub fn to(&self, port: u16) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, relay) = (listener.local_addr().unwrap().to_string(), self.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if let Ok(far) = TcpStream::connect(("127.0.0.1", port)) {
                    relay.carry(near.try_clone().unwrap(), far.try_clone().unwrap());
                    relay.carry(far, near);
                }
            }
        });
        address
    }

    /// While this is kept, neither side hears anything, not even a refusal. What was sent meanwhile
    /// arrives afterwards, as TCP would have it.
    pub fn cut(&self) -> RwLockWriteGuard<'_, ()> {
        self.0.write().unwrap()
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream) {
        let (cable, mut buffer) = (self.0.clone(), vec![0; 1 << 16]);
        thread::spawn(move || {
            let _ = to.set_nodelay(true);
            loop {
                let length = from.read(&mut buffer).unwrap_or(0);
                drop(cable.read());
                if length == 0 || to.write_all(&buffer[..length]).is_err() {
                    return to.shutdown(Shutdown::Write);
                }
            }
        });
    }
}
