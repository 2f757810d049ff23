//! A way to a service, for one node, that a test can cut.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Cable {
    pub address: String,
    /// The sockets in use, or `None` while it is cut.
    sockets: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Cable {
    pub fn to(service: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let cable = Self { address, sockets: Arc::new(Mutex::new(Some(Vec::new()))) };
        let sockets = cable.sockets.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                if let Some(sockets) = &mut *sockets.lock().unwrap() {
                    let far = TcpStream::connect(&service).unwrap();
                    carry(&near, &far);
                    carry(&far, &near);
                    sockets.extend([near, far]);
                }
            }
        });
        cable
    }

    pub fn cut(&self) {
        for socket in self.sockets.lock().unwrap().take().into_iter().flatten() {
            socket.shutdown(Shutdown::Both).ok();
        }
    }

    pub fn mend(&self) {
        self.sockets.lock().unwrap().get_or_insert_default();
    }
}

fn carry(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        std::io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    });
}
