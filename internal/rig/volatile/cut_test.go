package volatile

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"
)

type failer interface {
	Helper()
	Fatal(args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t failer, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func TestACutTakesAFileBackToItsLastFlush(t *testing.T) {
	data, logs := t.TempDir(), t.TempDir()
	t.Setenv(UndoVariable, logs)
	rapid.Check(t, func(t *rapid.T) {
		path, flushed := filepath.Join(data, "file"), []byte(nil)
		must(t, WriteFile(path, nil, 0o600))
		defer func() { must(t, os.Remove(path)) }() // so that the next file may get its inode
		content, offset := rapid.SliceOfN(rapid.Byte(), 1, 20), rapid.Int64Range(0, 40)
		using := func(flag int, do func(*rapid.T, *File) error) func(*rapid.T) {
			return func(t *rapid.T) {
				f, err := OpenFile(path, flag, 0)
				must(t, err)
				must(t, do(t, f))
				must(t, f.Close())
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"write": using(os.O_WRONLY, func(t *rapid.T, f *File) error {
				_, err := f.WriteAt(content.Draw(t, "content"), offset.Draw(t, "offset"))
				return err
			}),
			"truncate": using(os.O_RDWR, func(t *rapid.T, f *File) error { return f.Truncate(offset.Draw(t, "size")) }),
			"replace":  func(t *rapid.T) { must(t, WriteFile(path, content.Draw(t, "content"), 0)) },
			"rename": func(t *rapid.T) {
				renamed := filepath.Join(data, rapid.SampledFrom([]string{"file", "other"}).Draw(t, "name"))
				must(t, os.Rename(path, renamed))
				path = renamed
			},
			"flush": using(os.O_RDONLY, func(t *rapid.T, f *File) error {
				flushed = read(t, path)
				return f.Sync()
			}),
			"write with O_SYNC": using(os.O_WRONLY|os.O_TRUNC|os.O_SYNC, func(t *rapid.T, f *File) error {
				flushed = content.Draw(t, "content")
				_, err := f.Write(flushed)
				return err
			}),
			"cut": func(t *rapid.T) {
				must(t, Cut(data, logs))
				if got := read(t, path); !bytes.Equal(got, flushed) {
					t.Fatalf("the file holds %q, and %q was flushed", got, flushed)
				}
			},
		})
	})
}

func TestALogThatAKillToreStillUndoesTheWritesAroundTheTear(t *testing.T) {
	data, logs := t.TempDir(), t.TempDir()
	t.Setenv(UndoVariable, logs)
	f, err := OpenFile(filepath.Join(data, "file"), os.O_RDWR|os.O_CREATE, 0o600)
	must(t, err)
	defer f.Close()
	write := func(text string, offset int64) {
		_, err := f.WriteAt([]byte(text), offset)
		must(t, err)
	}
	tear := func() { must(t, os.WriteFile(f.log, append(read(t, f.log), `{"Size":7,"Off`...), 0)) }
	write("flushed", 0)
	must(t, f.Sync())
	write("F", 0)
	tear()
	write("D", 6)
	tear()

	must(t, Cut(data, logs))
	if got := read(t, filepath.Join(data, "file")); string(got) != "flushed" {
		t.Errorf("the file holds %q", got)
	}
}
