package main

import (
	"context"
	"strconv"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

const suspendMs = 50

// answer is what a listener returns. A message says how often it is to fail; see clients.py.
func answer(ctx context.Context, messages []*primitive.MessageExt) consumer.ConsumeResult {
	if len(messages) == 0 || int(messages[0].ReconsumeTimes) >= number(messages[0], "failures") {
		return consumer.ConsumeSuccess
	}
	if orderly, ok := primitive.GetOrderlyCtx(ctx); ok {
		orderly.SuspendCurrentQueueTimeMillis = suspendMs
		return consumer.SuspendCurrentQueueAMoment
	}
	if concurrent, ok := primitive.GetConcurrentlyCtx(ctx); ok {
		concurrent.DelayLevelWhenNextConsume = number(messages[0], "retry_level")
	}
	return consumer.ConsumeRetryLater
}

// number is 0 for a property that the message lacks.
func number(m *primitive.MessageExt, property string) int {
	value, _ := strconv.Atoi(m.GetProperty(property))
	return value
}
