package imagefile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// maxSize bounds what is written to the temporary directory for one image.
const maxSize = 64 * input.GiB

// Staged is an image that is verified, unpacked and ready to be sent, any number of times.
type Staged struct {
	io.ReaderAt
	Size   int64
	SHA256 string
	Format Format

	file      *os.File
	temporary bool
}

// Close frees the image's file.
func (s *Staged) Close() {
	_ = s.file.Close()
	if s.temporary {
		_ = os.Remove(s.file.Name())
	}
}

// SniffFile returns the format of a local image, after any decompression. It reads only the start.
func SniffFile(path string) (Format, error) {
	file, _, name, err := openLocal(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	c, err := open(file, name.Format)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	c.close()
	return c.format, nil
}

func openLocal(path string) (file *os.File, size int64, name Name, err error) {
	name, err = ParseName(path)
	if err != nil {
		return nil, 0, name, err
	}
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		return nil, 0, name, err
	}
	file, err = os.Open(path)
	return file, info.Size(), name, err
}

// StageFile prepares a local image. One that needs no decompression is not copied.
func StageFile(ctx context.Context, path string, want Checksum) (*Staged, error) {
	file, size, name, err := openLocal(path)
	if err != nil {
		return nil, err
	}
	_, transfer := Watch(ctx, "reading "+path)
	defer transfer.Stop()
	staged, err := stager{transfer, name.Format, want, maxSize}.stage(transfer.Reader(file, size), file)
	if err != nil || staged.file != file {
		_ = file.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return staged, nil
}

// StageURL downloads an image to this machine. A download that breaks off starts again, a few times.
func StageURL(ctx context.Context, web *http.Client, u *url.URL, want Checksum) (staged *Staged, err error) {
	name, err := ParseName(u.Path)
	if err != nil {
		return nil, err
	}
	err = lifecycle.Retry(ctx, lifecycle.Attempt{Repeatable: true, Do: func(ctx context.Context) error {
		watched, transfer := Watch(ctx, "downloading and unpacking")
		defer transfer.Stop()
		resp, err := get(watched, web, u)
		if err == nil {
			defer resp.Body.Close()
			staged, err = stager{transfer, name.Format, want, maxSize}.stage(transfer.Reader(resp.Body, resp.ContentLength), nil)
		}
		if errors.As(err, new(readError)) && ctx.Err() == nil {
			return lifecycle.Classify(lifecycle.Unavailable, err)
		}
		return err
	}})
	if err != nil {
		return nil, fmt.Errorf("downloading %s to this machine: %w", Public(u), err)
	}
	return staged, nil
}

func get(ctx context.Context, web *http.Client, u *url.URL) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	// Otherwise Go would unpack a .gz on the way, and its checksum would not match.
	req.Header.Set("Accept-Encoding", "identity")
	req.Header.Set("User-Agent", "pulumi-virt")
	resp, err := web.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok { // Its text has the whole URL.
		err = failed.Err
		if ctx.Err() != nil {
			err = lifecycle.Ended(ctx)
		}
		return nil, readError{err}
	}
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	_ = resp.Body.Close()
	err = fmt.Errorf("the server answered %d %s. Check the URL", resp.StatusCode, http.StatusText(resp.StatusCode))
	if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests {
		err = readError{err}
	}
	return nil, err
}

// stager verifies and unpacks a file in one pass.
type stager struct {
	transfer *Transfer
	named    Format
	want     Checksum
	limit    input.Size
}

// stage reads source to its end. If that is the local file original, and not compressed, the result refers to it.
func (s stager) stage(source io.Reader, original *os.File) (_ *Staged, err error) {
	verifier := s.want.verifier()
	source = io.TeeReader(source, verifier)
	c, err := open(source, s.named)
	if err != nil {
		return nil, err
	}
	defer c.close()

	staged := &Staged{Format: c.format, file: original, temporary: original == nil || c.compression != ""}
	if staged.temporary {
		staged.file, err = os.CreateTemp("", "pulumi-virt-image-")
		if err != nil {
			return nil, spoolError(err)
		}
		// Without a name the file goes with the process, however that ends. Windows refuses, and leaves it to Close.
		_ = os.Remove(staged.file.Name())
		defer func() {
			if err != nil {
				staged.Close()
			}
		}()
	}
	staged.ReaderAt = staged.file
	if err := s.drain(c, staged); err != nil {
		return nil, err
	}
	if _, err := io.Copy(io.Discard, source); err != nil {
		return nil, err
	}
	if err := verifier.verify(); err != nil {
		return nil, err
	}
	return staged, nil
}

// drain measures the content, and writes it to a temporary file with holes where it is zero.
func (s stager) drain(c *content, staged *Staged) error {
	sum := sha256.New()
	block := make([]byte, headSize)
	zeros := make([]byte, headSize)
	for {
		n, readErr := c.Read(block)
		sum.Write(block[:n])
		if staged.temporary && staged.Size+int64(n) > int64(s.limit) {
			return fmt.Errorf("it unpacks to more than the limit of %s. Unpack it yourself, and give it as file", s.limit)
		}
		if staged.temporary && !bytes.Equal(block[:n], zeros[:n]) {
			if _, err := staged.file.WriteAt(block[:n], staged.Size); err != nil {
				return spoolError(err)
			}
		}
		staged.Size += int64(n)
		if readErr == io.EOF { //nolint:errorlint // Only a bare EOF is the end.
			break
		} else if readErr != nil {
			return readErr
		}
		// A long run of zeros unpacks without a read of the source, which must not count as a stall.
		if err := s.transfer.advance(0); err != nil {
			return err
		}
	}
	staged.SHA256 = hex.EncodeToString(sum.Sum(nil))
	if staged.temporary {
		return spoolError(staged.file.Truncate(staged.Size))
	}
	return nil
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w. Set TMPDIR to a directory with room for the unpacked image", err)
}
