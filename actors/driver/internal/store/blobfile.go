package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// A blob's file is a series of frames: a checksum, then up to frameData bytes. Only the last frame is
// short, and it may be empty, so a file that was cut anywhere does not pass for a shorter blob.
const (
	frameSize = 64 << 10
	frameData = frameSize - 4
	// frameSalt stands in for the job in a frame's checksum, as jobs share blobs.
	frameSalt = 1
)

var frames = sync.Pool{New: func() any { return new([frameSize]byte) }}

// writeBlobFile copies r to a durable file in the folder of partial files, and counts its size as used.
func (f *folder) writeBlobFile(r io.Reader) (path string, size int64, err error) {
	file, err := os.CreateTemp(f.path(partialName), "blob-")
	if err != nil {
		return "", 0, markFull(err)
	}
	if size, err = f.writeFrames(file, r); err == nil {
		err = f.disk.Sync(file)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		f.used.Add(-size)
		return "", 0, errors.Join(markFull(err), os.Remove(file.Name()))
	}
	return file.Name(), size, nil
}

func (f *folder) writeFrames(file *os.File, r io.Reader) (size int64, err error) {
	frame := frames.Get().(*[frameSize]byte)
	defer frames.Put(frame)
	for last := false; !last; {
		// io.ReadFull would hide a source's own ErrUnexpectedEOF, and half a blob would pass for a whole.
		end := 4
		for end < frameSize && err == nil {
			var n int
			n, err = r.Read(frame[end:])
			end += n
		}
		if err != nil && err != io.EOF { // only a bare EOF is a clean end
			return size, err
		}
		binary.LittleEndian.PutUint32(frame[:], checksum(frameSalt, uint64(size), frame[4:end]))
		if err := f.write(file, frame[:end], size, withinLimit); err != nil {
			return size, err
		}
		size, last = size+int64(end), end < frameSize
	}
	return size, nil
}

type blobFile struct {
	file     *os.File
	job      uint64
	fileSize int64
}

func openBlobFile(path string, job uint64) (Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil {
		b := &blobFile{file: file, job: job, fileSize: info.Size()}
		frame := frames.Get().(*[frameSize]byte)
		defer frames.Put(frame)
		if _, err = b.readFrame(b.fileSize/frameSize, frame); err == nil {
			return b, nil
		}
	}
	return nil, errors.Join(err, file.Close())
}

func (b *blobFile) readFrame(number int64, frame *[frameSize]byte) ([]byte, error) {
	offset := number * frameSize
	data := frame[:min(frameSize, b.fileSize-offset)]
	_, err := b.file.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err != nil || len(data) < 4 || binary.LittleEndian.Uint32(data) != checksum(frameSalt, uint64(offset), data[4:]) {
		return nil, damaged(b.file.Name(), fmt.Sprintf("is cut short or not sound after byte %d", offset),
			fmt.Sprintf("remove job %d with muster rm and submit it again", b.job))
	}
	return data[4:], nil
}

func (b *blobFile) Size() int64  { return b.fileSize - 4*(b.fileSize/frameSize+1) }
func (b *blobFile) Close() error { return b.file.Close() }

func (b *blobFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("cannot read a blob from byte %d", offset)
	}
	frame := frames.Get().(*[frameSize]byte)
	defer frames.Put(frame)
	for n < len(p) {
		at := offset + int64(n)
		if at >= b.Size() {
			return n, io.EOF
		}
		data, err := b.readFrame(at/frameData, frame)
		if err != nil {
			return n, err
		}
		n += copy(p[n:], data[at%frameData:])
	}
	return n, nil
}
