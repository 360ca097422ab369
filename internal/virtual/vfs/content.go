package vfs

import "io"

const blockSize = 64 << 10

// A content is a file's bytes. They are kept in blocks, so that a file that grows is never
// copied, and the heap holds no more than was counted. What a block lacks reads as zeros.
type content struct {
	blocks [][]byte
	size   int64
}

// ReadAt differs from [io.ReaderAt] in that a short read is no error.
func (c *content) ReadAt(data []byte, offset int64) (int, error) {
	data = data[:min(int64(len(data)), max(c.size-offset, 0))]
	clear(data)
	for rest := data; len(rest) > 0; {
		block, start := c.blocks[offset/blockSize], int(offset%blockSize)
		n := min(len(rest), blockSize-start)
		copy(rest[:n], block[min(start, len(block)):])
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(data), nil
}

// WriteAt stays within the size.
func (c *content) WriteAt(data []byte, offset int64) (int, error) {
	for rest := data; len(rest) > 0; {
		block, start := &c.blocks[offset/blockSize], int(offset%blockSize)
		n := min(len(rest), blockSize-start)
		*block = extend(*block, start+n)
		copy((*block)[start:], rest[:n])
		rest, offset = rest[n:], offset+int64(n)
	}
	return len(data), nil
}

func extend(block []byte, size int) []byte {
	if size > cap(block) {
		block = append(make([]byte, 0, min(max(size, 2*cap(block)), blockSize)), block...)
	}
	return block[:max(size, len(block))]
}

func (c *content) resize(size int64) {
	count := int((size + blockSize - 1) / blockSize)
	if size >= c.size {
		c.blocks = append(c.blocks, make([][]byte, count-len(c.blocks))...)
	} else {
		// Both are copied, so that the rest is freed and later reads as zeros.
		c.blocks = append([][]byte(nil), c.blocks[:count]...)
		if kept := int(size % blockSize); kept > 0 {
			last := c.blocks[count-1]
			c.blocks[count-1] = append([]byte(nil), last[:min(kept, len(last))]...)
		}
	}
	c.size = size
}

func (c *content) reader() io.Reader { return io.NewSectionReader(c, 0, c.size) }
