package imagefile

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

const (
	// headSize reaches past the first volume descriptor of an ISO.
	headSize = 64 << 10
	// maxWindow bounds the memory of a decompressor. It admits xz -9 and zstd --long.
	maxWindow = 128 * input.MiB
)

var errWindow = fmt.Errorf("unpacking it would take more than %s of memory. Unpack it yourself, and give it as file", maxWindow)

func hasAt(head []byte, offset int, magic string) bool {
	return len(head) > offset && bytes.HasPrefix(head[offset:], []byte(magic))
}

func sniffCompression(head []byte) Compression {
	switch {
	case hasAt(head, 0, "\x1f\x8b\x08"):
		return Gzip
	case hasAt(head, 0, "\xfd7zXZ\x00"):
		return XZ
	case hasAt(head, 0, "\x28\xb5\x2f\xfd"), hasAt(head, 0, "\x50\x2a\x4d\x18"): // pzstd starts with a skippable frame.
		return Zstd
	case hasAt(head, 0, "BZh") && hasAt(head, 4, "1AY&SY"):
		return Bzip2
	}
	return ""
}

// sniffFormat tells the format from unpacked content. The name only decides
// what content cannot: a hybrid ISO is also a raw disk, and any bytes can be a raw disk.
func sniffFormat(head []byte, named Format) (Format, error) {
	switch {
	case len(head) == 0:
		return "", errors.New("the file is empty")
	case hasAt(head, 0, "QFI\xfb"):
		return QCOW2, nil
	case hasAt(head, 0, "KDMV"):
		return VMDK, nil
	case strings.HasPrefix(http.DetectContentType(head), "text/html"):
		return "", errors.New("this is a web page, not an image. Use the direct link to the file")
	case hasAt(head, 0, "PK\x03\x04"), hasAt(head, 0, "7z\xbc\xaf"), hasAt(head, 257, "ustar"), sniffCompression(head) != "":
		return "", errors.New("this is an archive, not an image. " + formatRemedy)
	case hasAt(head, 0, "vhdxfile"), hasAt(head, 0, "conectix"), hasAt(head, 64, "\x7f\x10\xda\xbe"):
		return "", errors.New("this is a VHD or VDI image. Convert it with `qemu-img convert -O qcow2`")
	case named == QCOW2 || named == VMDK:
		return "", fmt.Errorf("its name says %s, but its content is not. Check the file, or name it for what it is", named)
	case named == ISO, named == "" && hasAt(head, 0x8001, "CD001"):
		return ISO, nil
	}
	return Raw, nil
}

// content is a file's bytes after any decompression.
type content struct {
	*bufio.Reader
	format      Format
	compression Compression
	close       func()
}

// open looks at the start of a file and returns its content.
func open(file io.Reader, named Format) (*content, error) {
	c := &content{Reader: bufio.NewReaderSize(file, headSize), close: func() {}}
	head, err := c.head()
	if err != nil {
		return nil, err
	}
	if named.IsTemplate() {
		c.format = named
		return c, checkTemplate(head, named)
	}
	c.compression = sniffCompression(head)
	if c.compression != "" {
		err = c.unpack(head)
		if err == nil {
			head, err = c.head()
		}
	}
	if err == nil {
		c.format, err = sniffFormat(head, named)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// checkTemplate fails unless a file begins as its name says. The server chooses how to unpack it by that name.
func checkTemplate(head []byte, named Format) error {
	if packedTar(sniffCompression(head)) != named || (named == Tar && !hasAt(head, 257, "ustar")) {
		return fmt.Errorf("its name says %s, but its content is not. Check the file, or name it for what it is", named)
	}
	return nil
}

func (c *content) head() ([]byte, error) {
	head, err := c.Peek(headSize)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return head, err
}

func (c *content) unpack(head []byte) (err error) {
	var unpacked io.Reader
	switch c.compression {
	case Gzip:
		unpacked, err = newGzipReader(c.Reader)
	case Bzip2:
		unpacked = bzip2.NewReader(c.Reader)
	case XZ:
		if xzWindow(head) > maxWindow {
			return errWindow
		}
		unpacked, err = xz.NewReader(c.Reader)
	case Zstd:
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(c.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(maxWindow)))
		unpacked, c.close = decoder, decoder.Close
	}
	damage := damageReader{unpacked, c.compression}
	c.Reader = bufio.NewReaderSize(damage, headSize)
	return damage.explain(err)
}

// damageReader explains the errors of a decompressor.
type damageReader struct {
	io.Reader
	compression Compression
}

func (d damageReader) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	return n, d.explain(err)
}

func (d damageReader) explain(err error) error {
	switch {
	case err == nil, err == io.EOF, errors.As(err, new(readError)): //nolint:errorlint // Only a bare EOF is the end.
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return errWindow
	}
	return fmt.Errorf("the %s data is damaged or cut short (%w). Get the file again", d.compression, err)
}

// xzWindow reads the dictionary size from the first block's header, because the
// library allocates whatever that asks for. It returns zero if it finds none.
func xzWindow(head []byte) input.Size {
	const flagsAt, lzma2 = 13, "\x21\x01"
	if len(head) <= flagsAt {
		return 0
	}
	flags := head[flagsAt]
	rest := head[flagsAt+1:]
	for _, sizePresent := range []byte{0x40, 0x80} {
		if flags&sizePresent != 0 {
			_, length := binary.Uvarint(rest)
			rest = rest[max(length, 0):]
		}
	}
	if !hasAt(rest, 0, lzma2) || len(rest) < 3 {
		return 0
	}
	bits := min(rest[2], 40)
	return input.Size(2|bits&1) << (bits/2 + 11)
}
