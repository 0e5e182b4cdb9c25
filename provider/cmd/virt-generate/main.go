// Command virt-generate writes schema.json, the reference and the SDKs into the current directory, the repository's root.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// files holds contents by slash-separated path.
type files map[string][]byte

const (
	goDir        = "sdk/go"
	nodeDir      = "sdk/nodejs"
	pythonDir    = "sdk/python"
	referenceDir = "docs/reference"
)

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if a generated file is stale")
	flag.Parse()
	if err := run(".", *check); err != nil {
		fmt.Fprintln(os.Stderr, "virt-generate:", err)
		os.Exit(1)
	}
}

func run(root string, check bool) error {
	license, err := os.ReadFile(filepath.Join(root, "LICENSE"))
	if err != nil {
		return fmt.Errorf("run it in the repository's root, with `make generate`: %w", err)
	}
	wanted, err := generate(context.Background(), license)
	if err != nil {
		return err
	}
	paths, err := stale(root, wanted)
	if err != nil {
		return err
	}
	if check && len(paths) > 0 {
		return fmt.Errorf("these are stale. Run `make generate`, and commit the result:\n  %s", strings.Join(paths, "\n  "))
	}
	for _, path := range paths {
		content, keep := wanted[path]
		path = filepath.Join(root, path)
		if keep {
			err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
		} else {
			err = os.Remove(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stale lists the files that are missing, differ, or are no longer generated.
func stale(root string, wanted files) (paths []string, err error) {
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		if found, err := os.ReadFile(filepath.Join(root, path)); err != nil || !bytes.Equal(found, wanted[path]) {
			paths = append(paths, path)
		}
	}
	for _, dir := range []string{goDir, nodeDir, pythonDir, referenceDir} {
		err := fs.WalkDir(os.DirFS(root), dir, func(path string, entry fs.DirEntry, err error) error {
			if _, keep := wanted[path]; err == nil && !entry.IsDir() && !keep {
				paths = append(paths, path)
			} else if err == nil && entry.IsDir() && isBuildProduct(entry.Name()) {
				return fs.SkipDir
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return paths, nil
}

// isBuildProduct knows the directories that npm and pip leave in an SDK that they install from its path.
func isBuildProduct(name string) bool {
	return slices.Contains([]string{"node_modules", "bin", "build", "__pycache__"}, name) || strings.HasSuffix(name, ".egg-info")
}
