//! How the parts of a rule's state are written and read back. Numbers come back to the bit.

use std::collections::VecDeque;

use crate::batch::Batch;
use crate::codec::{Corrupt, Put, Reader};
use crate::value::Value;

pub trait Stored: Sized {
    fn store(&self, out: &mut Vec<u8>);
    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt>;
}

pub const UNSOUND: Corrupt = Corrupt("a rule's state does not fit its definition");

/// Implements [`Stored`] from how to write one value and how to read it.
macro_rules! primitive {
    ($type:ty, |$value:ident, $out:ident| $store:expr, |$stored:ident| $load:expr) => {
        impl Stored for $type {
            fn store(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $store
            }

            fn load($stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
                $load
            }
        }
    };
}

primitive!((), |_nothing, _out| (), |_stored| Ok(()));
primitive!(bool, |flag, out| out.push((*flag).into()), |stored| Ok(stored.byte()? != 0));
primitive!(u64, |number, out| out.put_varint(*number), |stored| stored.varint());
primitive!(usize, |number, out| out.put_varint(*number as u64), |stored| Ok(
    stored.varint()? as usize
));
primitive!(i64, |number, out| out.put_signed(*number), |stored| stored.signed());
primitive!(i128, |number, out| out.extend(number.to_le_bytes()), |stored| stored
    .array()
    .map(i128::from_le_bytes));
primitive!(f64, |number, out| out.put_f64(*number), |stored| stored.f64());
primitive!(String, |text, out| out.put_bytes(text.as_bytes()), |stored| stored
    .text()
    .map(Into::into));
primitive!(Box<[u8]>, |bytes, out| out.put_bytes(bytes), |stored| stored.bytes().map(Into::into));
primitive!(Batch, |batch, out| batch.write(out), |stored| Batch::read(stored));

/// Implements [`Stored`] for a struct, as its fields in this order.
#[macro_export]
macro_rules! stored_fields {
    ($type:ty: $($field:ident),+) => {
        impl $crate::stored::Stored for $type {
            fn store(&self, out: &mut Vec<u8>) {
                $($crate::stored::Stored::store(&self.$field, out);)+
            }

            fn load(
                stored: &mut $crate::codec::Reader<'_>,
            ) -> Result<Self, $crate::codec::Corrupt> {
                Ok(Self { $($field: $crate::stored::Stored::load(stored)?),+ })
            }
        }
    };
}
pub use stored_fields;

impl<A: Stored, B: Stored> Stored for (A, B) {
    fn store(&self, out: &mut Vec<u8>) {
        self.0.store(out);
        self.1.store(out);
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        Ok((A::load(stored)?, B::load(stored)?))
    }
}

impl<T: Stored> Stored for Option<T> {
    fn store(&self, out: &mut Vec<u8>) {
        self.is_some().store(out);
        self.iter().for_each(|value| value.store(out));
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        bool::load(stored)?.then(|| T::load(stored)).transpose()
    }
}

impl<T: Stored> Stored for Vec<T> {
    fn store(&self, out: &mut Vec<u8>) {
        self.len().store(out);
        self.iter().for_each(|item| item.store(out));
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        let count = stored.count()?;
        (0..count).try_fold(Self::with_capacity(count), |mut items, _| {
            items.push(T::load(stored)?);
            Ok(items)
        })
    }
}

impl<T: Stored> Stored for VecDeque<T> {
    fn store(&self, out: &mut Vec<u8>) {
        self.len().store(out);
        self.iter().for_each(|item| item.store(out));
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        Vec::load(stored).map(Self::from)
    }
}

impl Stored for Value {
    fn store(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null | Self::Top(_) => out.push(0),
            Self::Bool(flag) => (1_u64, *flag).store(out),
            Self::Int(number) => (2_u64, *number).store(out),
            Self::Float(number) => (3_u64, *number).store(out),
            Self::Time(micros) => (4_u64, *micros).store(out),
            Self::Text(text) => {
                out.push(5);
                text.store(out);
            }
        }
    }

    fn load(stored: &mut Reader<'_>) -> Result<Self, Corrupt> {
        match stored.byte()? {
            0 => Ok(Self::Null),
            1 => Stored::load(stored).map(Self::Bool),
            2 => Stored::load(stored).map(Self::Int),
            3 => Stored::load(stored).map(Self::Float),
            4 => Stored::load(stored).map(Self::Time),
            5 => Stored::load(stored).map(Self::Text),
            _ => Err(UNSOUND),
        }
    }
}
