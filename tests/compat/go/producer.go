package main

import (
	"context"
	"math"
	"strconv"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

type outgoing struct {
	Body       []byte
	Tag        string
	Keys       []string
	Properties map[string]string
	Flag       int32
	Wait       bool
}

type sender struct {
	producer rocketmq.Producer
}

var sendStatuses = map[primitive.SendStatus]string{
	primitive.SendOK:                "SEND_OK",
	primitive.SendFlushDiskTimeout:  "FLUSH_DISK_TIMEOUT",
	primitive.SendFlushSlaveTimeout: "FLUSH_SLAVE_TIMEOUT",
	primitive.SendSlaveNotAvailable: "SLAVE_NOT_AVAILABLE",
}

// namedOrNext selects the queue that a message names, or else as the client does by default.
type namedOrNext struct {
	next producer.QueueSelector
}

func (s namedOrNext) Select(m *primitive.Message, queues []*primitive.MessageQueue, lastBroker string) *primitive.MessageQueue {
	if m.Queue != nil {
		return m.Queue
	}
	return s.next.Select(m, queues, lastBroker)
}

func (r request) producerOptions() []producer.Option {
	options := []producer.Option{
		producer.WithNsResolver(r.resolver()),
		producer.WithCredentials(r.Credentials),
		producer.WithInstanceName(r.Name),
		producer.WithGroupName(r.Group),
		producer.WithSendMsgTimeout(timeout),
	}
	if r.Retries != nil {
		options = append(options, producer.WithRetry(int(*r.Retries)))
	}
	return options
}

func openSender(r request) (endpoint, error) {
	selector := namedOrNext{producer.NewRoundRobinQueueSelector()}
	options := append(r.producerOptions(), producer.WithQueueSelector(selector))
	if r.Trace {
		options = append(options, producer.WithTrace(r.traceConfig()))
	}
	if r.Codec == "" {
		options = append(options, producer.WithCompressMsgBodyOverHowmuch(math.MaxInt32))
	} else if r.Codec != "ZLIB" {
		return nil, unknown(r.Codec)
	}
	p, err := rocketmq.NewProducer(options...)
	if err != nil {
		return nil, err
	}
	return r.start(sender{p}, p)
}

func (s sender) close() error {
	return s.producer.Shutdown()
}

type outcome struct {
	result *primitive.SendResult
	err    error
}

func (s sender) perform(r request) (any, error) {
	if r.Op == "request" {
		return s.request(r)
	}
	if r.Op == "reply" {
		return s.reply(r)
	}
	if r.Op != "send" {
		return nil, unknown(r.Op)
	}
	pending, err := s.send(r.Mode, r.messages())
	if err != nil {
		return nil, err
	}
	results := []object{}
	for _, done := range pending {
		sent := <-done
		if sent.err != nil {
			return nil, sent.err
		}
		results = append(results, describeSent(sent.result))
	}
	return results, nil
}

func describeSent(result *primitive.SendResult) object {
	return object{
		"status":    sendStatuses[result.Status],
		"queue":     queueOf(result.MessageQueue),
		"offset":    result.QueueOffset,
		"id":        result.MsgID,
		"offset_id": result.OffsetMsgID,
	}
}

func (s sender) send(mode string, messages []*primitive.Message) (pending []chan outcome, err error) {
	ctx := context.Background()
	expect := func() func(*primitive.SendResult, error) {
		done := make(chan outcome, 1)
		pending = append(pending, done)
		return func(result *primitive.SendResult, err error) { done <- outcome{result, err} }
	}
	if mode == "batch" {
		expect()(s.producer.SendSync(ctx, messages...))
		return pending, nil
	}
	for _, message := range messages {
		switch mode {
		case "sync":
			expect()(s.producer.SendSync(ctx, message))
		case "async":
			finish := expect()
			err = s.producer.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) {
				finish(result, err)
			}, message)
		case "oneway":
			err = s.producer.SendOneWay(ctx, message)
		default:
			err = unknown(mode)
		}
		if err != nil {
			return nil, err
		}
	}
	return pending, nil
}

func (r request) messages() (messages []*primitive.Message) {
	for _, given := range r.Messages {
		message := primitive.NewMessage(r.Topic, given.Body)
		message.Flag = given.Flag
		message.WithProperty(primitive.PropertyWaitStoreMsgOk, strconv.FormatBool(given.Wait))
		message.WithTag(given.Tag)
		message.WithKeys(given.Keys)
		for name, value := range given.Properties {
			message.WithProperty(name, value)
		}
		if r.Queue != nil {
			message.Queue = r.Queue.native()
		}
		messages = append(messages, message)
	}
	return messages
}
