package volatile

// This file is also compiled into the NATS server, so it uses the standard
// library alone, and nothing from the package's other files.

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// UndoVariable names the environment variable that holds the folder for a
// process's undo logs. The folder must exist.
const UndoVariable = "VOLATILE_UNDO"

// An undo takes one change back. A file's undo log has a line for each change
// since its last flush. The line is written first, so a kill cannot leave a
// change without one.
type undo struct {
	// Size is the file's size before the change.
	Size int64
	// Old is what the change overwrote or cut off, from Offset on.
	Offset int64
	Old    []byte
}

// locks holds a *sync.Mutex for each undo log. It keeps a flush from clearing
// the line of a change that it did not cover.
var locks sync.Map

func undoLog(folder string, info fs.FileInfo) string {
	// The inode stays with a file that is renamed.
	return filepath.Join(folder, strconv.FormatUint(info.Sys().(*syscall.Stat_t).Ino, 10))
}

// A File is like an [os.File], and logs how to undo what it has not flushed.
// It has no method that would write behind the log's back.
type File struct {
	file   *os.File
	log    string
	mu     *sync.Mutex
	synced bool // it was opened with O_SYNC
}

// Open is like [os.Open].
func Open(name string) (*File, error) { return OpenFile(name, os.O_RDONLY, 0) }

// OpenFile is like [os.OpenFile], but for O_APPEND.
func OpenFile(name string, flag int, perm fs.FileMode) (*File, error) {
	if flag&os.O_APPEND != 0 {
		return nil, &fs.PathError{Op: "open to append", Path: name, Err: errors.ErrUnsupported}
	}
	_, err := os.Stat(name)
	isNew := errors.Is(err, fs.ErrNotExist)
	mode := flag &^ os.O_TRUNC
	if flag&os.O_WRONLY != 0 { // the old bytes must be read
		mode = mode&^os.O_WRONLY | os.O_RDWR
	}
	file, err := os.OpenFile(name, mode, perm)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	log := undoLog(os.Getenv(UndoVariable), info)
	mu, _ := locks.LoadOrStore(log, new(sync.Mutex))
	f := &File{file: file, log: log, mu: mu.(*sync.Mutex), synced: flag&os.O_SYNC != 0}
	switch {
	case isNew: // a file that is gone may have had its inode
		err = f.clearLog()
	case flag&os.O_TRUNC != 0:
		err = f.Truncate(0)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return f, nil
}

// WriteFile is like [os.WriteFile].
func WriteFile(name string, data []byte, perm fs.FileMode) error {
	f, err := OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

// Write is like [os.File.Write].
func (f *File) Write(data []byte) (int, error) {
	offset, err := f.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	n, err := f.WriteAt(data, offset)
	if err != nil {
		return n, err
	}
	_, err = f.file.Seek(int64(n), io.SeekCurrent)
	return n, err
}

// WriteAt is like [os.File.WriteAt].
func (f *File) WriteAt(data []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.logUndo(offset, offset+int64(len(data))); err != nil {
		return 0, err
	}
	n, err := f.file.WriteAt(data, offset)
	if err == nil && f.synced {
		err = f.clearLog()
	}
	return n, err
}

// Truncate is like [os.File.Truncate].
func (f *File) Truncate(size int64) error {
	const toTheEnd = 1 << 62
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.logUndo(size, toTheEnd); err != nil {
		return err
	}
	return f.file.Truncate(size)
}

// Sync is like [os.File.Sync].
func (f *File) Sync() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.file.Sync(); err != nil {
		return err
	}
	return f.clearLog()
}

// Read is like [os.File.Read].
func (f *File) Read(into []byte) (int, error) { return f.file.Read(into) }

// ReadAt is like [os.File.ReadAt].
func (f *File) ReadAt(into []byte, offset int64) (int, error) { return f.file.ReadAt(into, offset) }

// ReadDir is like [os.File.ReadDir].
func (f *File) ReadDir(n int) ([]fs.DirEntry, error) { return f.file.ReadDir(n) }

// Seek is like [os.File.Seek].
func (f *File) Seek(offset int64, whence int) (int64, error) { return f.file.Seek(offset, whence) }

// Stat is like [os.File.Stat].
func (f *File) Stat() (fs.FileInfo, error) { return f.file.Stat() }

// Close is like [os.File.Close].
func (f *File) Close() error {
	if f == nil {
		return os.ErrInvalid
	}
	return f.file.Close()
}

// logUndo saves the file's size, and the bytes that it has between two offsets.
func (f *File) logUndo(from, to int64) error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	old := make([]byte, max(min(to, info.Size())-from, 0))
	if _, err := f.file.ReadAt(old, from); err != nil {
		return err
	}
	log, err := os.OpenFile(f.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(log).Encode(undo{Size: info.Size(), Offset: from, Old: old})
	return errors.Join(err, log.Close())
}

func (f *File) clearLog() error {
	if err := os.Remove(f.log); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
