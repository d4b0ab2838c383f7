//! Damage to a file's bytes, placed by line and column so that it stays put while other lines shrink.

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Splice {
    /// Both wrap round.
    pub line: usize,
    pub column: usize,
    pub edit: Edit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Edit {
    Insert(&'static [u8]),
    Overwrite(&'static [u8]),
    Delete,
    FlipBit(u8),
    CutOff,
    StartLine(&'static [u8]),
    EndLine(&'static [u8]),
    DropLine,
    RepeatLine,
    SwapLines,
    StartFile(&'static [u8]),
    EndFile(&'static [u8]),
    DropLastByte,
    /// Puts this for every LF.
    LineEnds(&'static [u8]),
}

pub(super) fn apply(splices: &[Splice], bytes: Vec<u8>) -> Vec<u8> {
    splices
        .iter()
        .fold(bytes, |bytes, splice| splice.apply(&bytes))
}

impl Splice {
    fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut lines: Vec<Vec<u8>> = bytes
            .split(|&byte| byte == b'\n')
            .map(<[u8]>::to_vec)
            .collect();
        let (count, at) = (lines.len(), self.line % lines.len());
        let line = &mut lines[at];
        let column = self.column % (line.len() + 1);
        let one_byte = column..line.len().min(column + 1);
        match self.edit {
            Edit::Insert(new) => drop(line.splice(column..column, new.to_vec())),
            Edit::Overwrite(new) => drop(line.splice(one_byte, new.to_vec())),
            Edit::Delete => drop(line.drain(one_byte)),
            Edit::FlipBit(bit) => line[one_byte]
                .iter_mut()
                .for_each(|byte| *byte ^= 1 << (bit % 8)),
            Edit::CutOff => {
                line.truncate(column);
                lines.truncate(at + 1);
            }
            Edit::StartLine(new) => drop(line.splice(..0, new.to_vec())),
            Edit::EndLine(new) => line.extend(new),
            Edit::DropLine => drop(lines.remove(at)),
            Edit::RepeatLine => lines.insert(at, lines[at].clone()),
            Edit::SwapLines => lines.swap(at, (at + 1) % count),
            Edit::StartFile(new) => return [new, bytes].concat(),
            Edit::EndFile(new) => return [bytes, new].concat(),
            Edit::DropLastByte => return bytes[..bytes.len().saturating_sub(1)].to_vec(),
            Edit::LineEnds(end) => return lines.join(end),
        }
        lines.join(&b'\n')
    }
}
