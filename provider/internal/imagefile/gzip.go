package imagefile

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

const gzipMagic = "\x1f\x8b"

// gzipReader reads the streams of a gzip file, and ends at a short trailer that is none. OpenWrt appends its signature so.
type gzipReader struct {
	file   *bufio.Reader
	stream *gzip.Reader
}

func newGzipReader(file *bufio.Reader) (*gzipReader, error) {
	r := &gzipReader{file: file, stream: new(gzip.Reader)}
	return r, r.beginStream()
}

func (r *gzipReader) beginStream() error {
	err := r.stream.Reset(r.file)
	r.stream.Multistream(false)
	return err
}

func (r *gzipReader) Read(p []byte) (int, error) {
	for {
		n, err := r.stream.Read(p)
		if err != io.EOF { //nolint:errorlint // Only a bare EOF is the end.
			return n, err
		}
		if err := r.nextStream(); err != nil || n > 0 {
			return n, err
		}
	}
}

// nextStream returns io.EOF if all that is left is a trailer. Anything longer may be a stream whose header is damaged.
func (r *gzipReader) nextStream() error {
	rest, err := r.file.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	beginsStream := len(rest) > 0 && bytes.HasPrefix([]byte(gzipMagic), rest[:min(len(rest), len(gzipMagic))])
	if len(rest) < headSize && !beginsStream {
		return io.EOF
	}
	return r.beginStream()
}
