//! Random changes to forked, shared and copied address spaces, checked against a plain list of pages.

use std::cell::Cell;
use std::rc::Rc;

use iced_x86::code_asm::*;
use mini64_cpu::Register::{Rax, Rbx, Rdx};
use mini64_cpu::{Access, AddressSpace, Contents, PAGE_SIZE, Rights, SharedCopies, SharedMemory, Stop};

use crate::guest::*;

const BASE: u64 = 0x1000_0000;
const PAGES: usize = 96;

/// A page is modelled by its rights and its first word.
#[derive(Clone)]
struct Page {
    rights: Rights,
    word: Rc<Cell<u64>>,
    is_shared: bool,
}

struct Space {
    memory: AddressSpace,
    pages: Vec<Option<Page>>,
}

fn address(page: usize) -> u64 {
    BASE + page as u64 * PAGE_SIZE
}

impl Space {
    fn copy(&mut self, keeps_sharing: bool) -> Space {
        let memory = if keeps_sharing {
            self.memory.fork()
        } else {
            self.memory.snapshot(&mut SharedCopies::default()).unwrap()
        };
        let copy = |page: Page| match page.is_shared && keeps_sharing {
            true => page,
            false => Page { word: Rc::new(Cell::new(page.word.get())), ..page },
        };
        Space { memory, pages: self.pages.iter().map(|page| page.clone().map(copy)).collect() }
    }

    fn change(&mut self, mut below: impl FnMut(usize) -> usize) {
        let first = below(PAGES);
        let end = first + 1 + below((PAGES - first).min(40));
        let (range, pages) = (address(first)..address(end), &mut self.pages[first..end]);
        let rights = [Rights::empty(), Rights::READ, READ_WRITE, READ_WRITE][below(4)];
        let is_mapped = pages.iter().all(Option::is_some);
        match below(8) {
            kind @ 0..4 => {
                let (memory, bytes) = (SharedMemory::new(range.end - range.start).unwrap(), &7u64.to_le_bytes());
                let shared = Contents::Shared { memory: &memory, offset: 0 };
                let contents = [Contents::Bytes { bytes, offset: 0 }, shared, Contents::Zeros, Contents::Zeros][kind];
                self.memory.map(range, rights, contents, "").unwrap();
                pages.fill_with(|| Some(Page { rights, word: Rc::default(), is_shared: kind == 1 }));
                pages[0].iter().for_each(|page| page.word.set(if kind == 0 { 7 } else { 0 }));
            }
            4 => {
                self.memory.unmap(range).unwrap();
                pages.fill(None);
            }
            5 => {
                assert_eq!(self.memory.discard(range).is_ok(), is_mapped);
                pages.iter().flatten().filter(|page| is_mapped && !page.is_shared).for_each(|page| page.word.set(0));
            }
            _ => {
                assert_eq!(self.memory.protect(range, rights).is_ok(), is_mapped);
                pages.iter_mut().flatten().filter(|_| is_mapped).for_each(|page| page.rights = rights);
            }
        }
        let others = PAGE_SIZE + (DATA_END - DATA) + STACK_SIZE;
        assert_eq!(self.memory.mapped_size() - others, self.pages.iter().flatten().count() as u64 * PAGE_SIZE);
    }

    /// Has the guest read a page's word and write a new one.
    fn visit(&mut self, guest: &mut Guest, index: usize, new: u64) {
        std::mem::swap(&mut guest.memory, &mut self.memory);
        let stop = guest.start(&[(Rbx, address(index)), (Rdx, new)]).stop;
        std::mem::swap(&mut guest.memory, &mut self.memory);
        let Some(page) = self.pages[index].as_ref().filter(|page| !page.rights.is_empty()) else {
            return assert_eq!(stop, memory_fault(address(index), Access::Read, self.pages[index].is_some()));
        };
        assert_eq!(guest.registers[Rax], page.word.get());
        if page.rights == Rights::READ {
            return assert_eq!(stop, memory_fault(address(index), Access::Write, true));
        }
        assert_eq!(stop, Stop::Breakpoint);
        page.word.set(new);
    }
}

#[test]
fn address_spaces_behave_like_lists_of_pages() {
    for mut guest in guests(|a| {
        a.mov(rax, qword_ptr(rbx))?;
        a.mov(qword_ptr(rbx), rdx)?;
        a.int3()
    }) {
        let mut seed = 1u64;
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) as usize % limit
        };
        let mut spaces = vec![Space { memory: guest.memory.fork(), pages: vec![None; PAGES] }];
        let mut current = 0;
        for step in 1..200_000 {
            match below(200) {
                0 if spaces.len() < 4 => {
                    let copy = spaces[current].copy(below(2) == 0);
                    spaces.push(copy);
                }
                1 | 2 if spaces.len() > 1 => {
                    spaces.swap_remove(current);
                    current = 0;
                }
                3..8 => current = below(spaces.len()),
                8..18 => spaces[current].change(&mut below),
                _ => spaces[current].visit(&mut guest, below(PAGES), step),
            }
        }
    }
}
