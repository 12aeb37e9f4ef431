//! Many texts, kept compressed. A cluster's objects are much alike, so they take about a tenth of their size.

use std::{cell::RefCell, ops::Range};

/// Texts are compressed together once they fill this much. A larger block is smaller, and slower to look into.
const BLOCK_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Packed {
    /// Each text's block, and where it lies in that.
    places: Vec<(usize, Range<usize>)>,
    blocks: Vec<Box<[u8]>>,
    /// The block that is being filled.
    open: Vec<u8>,
    /// Texts are mostly read in order.
    last_unpacked: RefCell<Option<(usize, Vec<u8>)>>,
}

impl Packed {
    /// Returns the text's number.
    pub fn push(&mut self, text: &str) -> usize {
        self.places.push((self.blocks.len(), self.open.len()..self.open.len() + text.len()));
        self.open.extend_from_slice(text.as_bytes());
        if self.open.len() >= BLOCK_BYTES {
            self.blocks.push(lz4_flex::block::compress_prepend_size(&self.open).as_slice().into());
            self.open.clear();
        }
        self.places.len() - 1
    }

    pub fn drop_last(&mut self) {
        self.places.pop();
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn get(&self, number: usize) -> Option<String> {
        let (block, range) = self.places.get(number)?.clone();
        let text = |bytes: &[u8]| String::from_utf8(bytes.get(range)?.to_vec()).ok();
        let Some(packed) = self.blocks.get(block) else { return text(&self.open) };
        let mut last = self.last_unpacked.borrow_mut();
        if last.as_ref().is_none_or(|(last, _)| *last != block) {
            *last = Some((block, lz4_flex::block::decompress_size_prepended(packed).ok()?));
        }
        text(&last.as_ref()?.1)
    }

    pub fn into_texts(self) -> impl Iterator<Item = String> {
        (0..self.places.len()).filter_map(move |number| self.get(number))
    }
}

impl<T: AsRef<str>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(texts: I) -> Self {
        let mut packed = Self::default();
        for text in texts {
            packed.push(text.as_ref());
        }
        packed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_text_comes_back_whole_in_any_order() {
        let texts: Vec<_> = (0..200).map(|number| format!("é{number}").repeat(number * number % 1777 * 40)).collect();
        let packed = Packed::from_iter(&texts);
        assert!(packed.blocks.len() > 10 && texts.iter().any(|text| text.len() > BLOCK_BYTES));
        for number in (0..200).map(|number| number * 77 % 200) {
            assert_eq!(packed.get(number).as_ref(), Some(&texts[number]));
        }
        assert_eq!(packed.into_texts().collect::<Vec<_>>(), texts);
    }
}
