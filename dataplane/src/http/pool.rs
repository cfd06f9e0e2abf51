//! Buffers lent to connections while they need one, so that an idle connection holds none and a
//! busy one allocates nothing.

/// Holds a usual answer, and keeps a turn's answers on few pages. A buffer that had to grow stays grown.
const BUFFER_BYTES: usize = 512;
/// Holds the longest head or run of answers. A buffer that grew past this is freed.
pub(crate) const KEPT_BYTES_MAX: usize = 128 << 10;
/// Past this, returned buffers are freed.
const SPARE_BYTES_MAX: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Pool {
    spare: Vec<Vec<u8>>,
    spare_bytes: usize,
}

impl Pool {
    /// An empty buffer.
    #[inline]
    pub(crate) fn take(&mut self) -> Vec<u8> {
        let Some(buffer) = self.spare.pop() else { return Vec::with_capacity(BUFFER_BYTES) };
        self.spare_bytes -= buffer.capacity();
        buffer
    }

    #[inline]
    pub(crate) fn give_back(&mut self, mut buffer: Vec<u8>) {
        if (1..=KEPT_BYTES_MAX).contains(&buffer.capacity())
            && self.spare_bytes + buffer.capacity() <= SPARE_BYTES_MAX
        {
            buffer.clear();
            self.spare_bytes += buffer.capacity();
            self.spare.push(buffer);
        }
    }
}
