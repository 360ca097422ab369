package eino

import (
	"context"
	"time"

	"github.com/cloudwego/eino/adk/filesystem"
	"github.com/cloudwego/eino/schema"
)

const sendEvery = 50 * time.Millisecond

// ExecuteStreaming is [Shell.Execute] with the output sent as it comes. Past half of
// [cordon.Limits.MaxOutput] it is held back, so that its end still fits. The last
// chunk has the exit code. Closing the stream ends the command's processes, as ctx does.
func (s *Shell) ExecuteStreaming(
	ctx context.Context, request *filesystem.ExecuteRequest,
) (*schema.StreamReader[*filesystem.ExecuteResponse], error) {
	if request != nil {
		request = new(*request) // the caller has it back before the command starts
	}
	reader, writer := schema.Pipe[*filesystem.ExecuteResponse](0)
	go s.stream(ctx, request, writer)
	return schema.StreamReaderWithConvert(reader, dropEmpty), nil
}

func dropEmpty(chunk *filesystem.ExecuteResponse) (*filesystem.ExecuteResponse, error) {
	if chunk.Output == "" && chunk.ExitCode == nil {
		return nil, schema.ErrNoValue
	}
	return chunk, nil
}

func (s *Shell) stream(
	ctx context.Context, request *filesystem.ExecuteRequest, writer *schema.StreamWriter[*filesystem.ExecuteResponse],
) {
	defer writer.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out := newBacklog(int(s.policy.Limits.MaxOutput))
	ended, sent := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(sent)
		for ticks := time.Tick(sendEvery); ; {
			select {
			case <-ended:
				return
			case <-ticks:
				// Only a send finds out that the stream was closed, so a silent command sends too.
				if closed := writer.Send(&filesystem.ExecuteResponse{Output: valid(out.next())}, nil); closed {
					cancel()
					return
				}
			}
		}
	}()
	result, err := s.run(ctx, request, out)
	close(ended)
	<-sent
	switch {
	case result == nil:
		writer.Send(refused(err))
	case err != nil:
		writer.Send(nil, err)
	default:
		output, truncated := out.rest()
		writer.Send(respond(result, output, truncated), nil)
	}
}
