package main

import (
	"context"
	"sync"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var (
	models = map[string]consumer.MessageModel{
		"CLUSTERING":   consumer.Clustering,
		"BROADCASTING": consumer.BroadCasting,
	}
	starts = map[string]consumer.ConsumeFromWhere{
		"CONSUME_FROM_FIRST_OFFSET": consumer.ConsumeFromFirstOffset,
		"CONSUME_FROM_LAST_OFFSET":  consumer.ConsumeFromLastOffset,
		"CONSUME_FROM_TIMESTAMP":    consumer.ConsumeFromTimestamp,
	}
	pullStatuses = map[primitive.PullStatus]string{
		primitive.PullFound:         "FOUND",
		primitive.PullNoNewMsg:      "NO_NEW_MSG",
		primitive.PullNoMsgMatched:  "NO_MATCHED_MSG",
		primitive.PullOffsetIllegal: "OFFSET_ILLEGAL",
	}
)

func (r request) consumerOptions() []consumer.Option {
	return []consumer.Option{
		consumer.WithNsResolver(r.resolver()),
		consumer.WithCredentials(r.Credentials),
		consumer.WithInstance(r.Name),
		consumer.WithGroupName(r.Group),
	}
}

func (r request) selector() consumer.MessageSelector {
	if r.SQL != "" {
		return consumer.MessageSelector{Type: consumer.SQL92, Expression: r.SQL}
	}
	return consumer.MessageSelector{Type: consumer.TAG, Expression: r.Tags}
}

func describe(messages []*primitive.MessageExt) []object {
	described := []object{}
	for _, m := range messages {
		described = append(described, object{
			"queue":      queueOf(m.Queue),
			"offset":     m.QueueOffset,
			"id":         m.MsgId,
			"offset_id":  m.OffsetMsgId,
			"body":       m.Body,
			"flag":       m.Flag,
			"properties": m.GetProperties(),

			"reconsume_times": m.ReconsumeTimes,
			"seen_ms":         time.Now().UnixMilli(),
		})
	}
	return described
}

// subscriber is a consumer that runs by itself, and keeps what it receives until it is asked.
type subscriber struct {
	opened   request
	log      *clientLog
	shutdown func() error

	lock     sync.Mutex
	received []object
	assigned []queue
}

func (s *subscriber) options() []consumer.Option {
	return append(s.opened.consumerOptions(),
		consumer.WithConsumerModel(models[s.opened.Model]),
		consumer.WithConsumeFromWhere(starts[s.opened.Start]),
		consumer.WithConsumeTimestamp(s.opened.Timestamp),
		consumer.WithConsumerOrder(s.opened.Orderly),
		consumer.WithRebalanceLockInterval(time.Second),
		consumer.WithStrategy(s.allocate))
}

// allocate is the default strategy, which also notes this member's share of the subscribed topic.
func (s *subscriber) allocate(group, self string, queues []*primitive.MessageQueue, members []string) []*primitive.MessageQueue {
	share := consumer.AllocateByAveragely(group, self, queues, members)
	if len(queues) > 0 && queues[0].Topic == s.opened.Topic {
		s.lock.Lock()
		defer s.lock.Unlock()
		s.assigned = nil
		for _, q := range share {
			s.assigned = append(s.assigned, queueOf(q))
		}
	}
	return share
}

func (s *subscriber) keep(ctx context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.received = append(s.received, describe(messages)...)
	return answer(ctx, messages), nil
}

func (s *subscriber) perform(r request) (any, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	switch r.Op {
	case "take":
		taken := append([]object{}, s.received...)
		s.received = nil
		return taken, nil
	case "assigned":
		return append([]queue{}, s.assigned...), nil
	case "notices":
		return s.log.noticesFor(s.opened.Group), nil
	}
	return nil, unknown(r.Op)
}

func (s *subscriber) close() error {
	return s.shutdown()
}

func openPush(r request, log *clientLog) (endpoint, error) {
	s := &subscriber{opened: r, log: log}
	options := s.options()
	if r.Trace {
		options = append(options, consumer.WithTrace(r.traceConfig()))
	}
	if r.Retries != nil {
		options = append(options, consumer.WithMaxReconsumeTimes(*r.Retries))
	}
	c, err := rocketmq.NewPushConsumer(options...)
	if err != nil {
		return nil, err
	}
	if err := c.Subscribe(r.Topic, r.selector(), s.keep); err != nil {
		return nil, err
	}
	s.shutdown = c.Shutdown
	return r.start(s, c)
}

// openLite uses Poll and ACK, this client's counterpart of Java's lite pull consumer.
func openLite(r request, log *clientLog) (endpoint, error) {
	s := &subscriber{opened: r, log: log}
	c, err := startPullConsumer(r, s.options())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.shutdown = func() error {
		cancel()
		return c.Shutdown()
	}
	go func() {
		for ctx.Err() == nil {
			// The only error is that nothing came.
			if polled, err := c.Poll(ctx, time.Second); err == nil {
				result, _ := s.keep(ctx, polled.GetMsgList()...)
				c.ACK(ctx, polled, result)
			}
		}
	}()
	return s, nil
}

func startPullConsumer(r request, options []consumer.Option) (rocketmq.PullConsumer, error) {
	c, err := rocketmq.NewPullConsumer(options...)
	if err != nil {
		return nil, err
	}
	if err := c.Subscribe(r.Topic, r.selector()); err != nil {
		return nil, err
	}
	return c, c.Start()
}

type puller struct {
	consumer rocketmq.PullConsumer
}

func openPuller(r request) (endpoint, error) {
	c, err := startPullConsumer(r, r.consumerOptions())
	return puller{c}, err
}

func (p puller) perform(r request) (any, error) {
	if r.Op != "pull" {
		return nil, unknown(r.Op)
	}
	result, err := p.consumer.PullFrom(context.Background(), r.Queue.native(), r.Offset, r.Count)
	if err != nil {
		return nil, err
	}
	return object{
		"status":      pullStatuses[result.Status],
		"next_offset": result.NextBeginOffset,
		"min_offset":  result.MinOffset,
		"max_offset":  result.MaxOffset,
		"messages":    describe(result.GetMessageExts()),
	}, nil
}

func (p puller) close() error {
	return p.consumer.Shutdown()
}
