import com.alibaba.fastjson.JSONObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragelyByCircle;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.impl.MQClientManager;
import org.apache.rocketmq.client.impl.consumer.MQConsumerInner;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** A consumer that runs by itself, and keeps what it receives until it is asked. */
abstract class Subscriber extends Endpoint {
    private final Queue<JSONObject> received = new ConcurrentLinkedQueue<>();
    private volatile List<MessageQueue> assigned = List.of();

    /** By average, or with `circle` by circle. Notes this member's share of its topic. */
    final AllocateMessageQueueAveragely strategy = new AllocateMessageQueueAveragely() {
        @Override
        public List<MessageQueue> allocate(
            String group, String self, List<MessageQueue> queues, List<String> members) {
            List<MessageQueue> share = options.getBooleanValue("circle")
                ? new AllocateMessageQueueAveragelyByCircle().allocate(group, self, queues, members)
                : super.allocate(group, self, queues, members);
            if (queues.get(0).getTopic().equals(options.getString("topic"))) {
                assigned = List.copyOf(share);
            }
            return share;
        }
    };

    Subscriber(JSONObject options) {
        super(options);
    }

    @Override
    Object perform(String operation, JSONObject request) throws MQClientException {
        return switch (operation) {
            case "take" -> take();
            case "assigned" -> assigned.stream().map(Endpoint::toJson).toList();
            case "notices" -> rebalanceNotices.get();
            default -> throw unknown(operation);
        };
    }

    final void keep(List<MessageExt> messages) {
        messages.forEach(message -> received.add(toJson(message)));
    }

    final ConsumeFromWhere start() {
        return ConsumeFromWhere.valueOf(options.getString("start"));
    }

    /** The wanted constant of MessageModel, given any other. */
    final <Model extends Enum<Model>> Model model(Model any) {
        return Enum.valueOf(any.getDeclaringClass(), options.getString("model"));
    }

    private List<JSONObject> take() {
        List<JSONObject> taken = new ArrayList<>();
        for (JSONObject message; (message = received.poll()) != null; ) {
            taken.add(message);
        }
        return taken;
    }

    static final class Push extends Subscriber {
        private final DefaultMQPushConsumer consumer;

        Push(JSONObject options) throws MQClientException {
            super(options);
            consumer = new DefaultMQPushConsumer(
                options.getString("group"), hook, strategy, options.getBooleanValue("trace"), null);
            configure(consumer);
            consumer.setMessageModel(model(consumer.getMessageModel()));
            consumer.setConsumeFromWhere(start());
            consumer.setConsumeTimestamp(options.getString("timestamp"));
            consumer.setConsumeThreadMin(2);
            if (options.containsKey("retries")) {
                consumer.setMaxReconsumeTimes(options.getIntValue("retries"));
            }
            consumer.setAwaitTerminationMillisWhenShutdown(TIMEOUT_MS);
            consumer.subscribe(options.getString("topic"), selector());
            if (options.getBooleanValue("orderly")) {
                consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                    keep(messages);
                    return Failures.answer(messages, context);
                });
            } else {
                consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                    keep(messages);
                    return Failures.answer(messages, context);
                });
            }
            consumer.start();
        }

        /** After "leave", messages can still be taken. "held" are the queues that it reads now. */
        @Override
        Object perform(String operation, JSONObject request) throws MQClientException {
            switch (operation) {
                case "leave" -> close();
                case "commit" -> inside().persistConsumerOffset();
                case "held" -> {
                    return inside().consumerRunningInfo().getMqTable().entrySet().stream()
                        .filter(entry -> !entry.getValue().isDroped())
                        .map(entry -> toJson(entry.getKey()))
                        .toList();
                }
                default -> {
                    return super.perform(operation, request);
                }
            }
            return null;
        }

        private MQConsumerInner inside() {
            return MQClientManager.getInstance()
                .getOrCreateMQClientInstance(consumer)
                .selectConsumer(consumer.getConsumerGroup());
        }

        @Override
        void close() {
            consumer.shutdown();
        }
    }

    static final class Lite extends Subscriber {
        private static final int POLL_MS = 100;

        private final DefaultLitePullConsumer consumer;
        private final Thread poller = new Thread(this::poll);
        private volatile boolean closing;

        Lite(JSONObject options) throws MQClientException {
            super(options);
            consumer = new DefaultLitePullConsumer(options.getString("group"), hook);
            configure(consumer);
            consumer.setAllocateMessageQueueStrategy(strategy);
            consumer.setMessageModel(model(consumer.getMessageModel()));
            consumer.setConsumeFromWhere(start());
            consumer.setConsumeTimestamp(options.getString("timestamp"));
            consumer.setAutoCommitIntervalMillis(1000);
            if (options.get("assign") == null) {
                consumer.subscribe(options.getString("topic"), selector());
            } else {
                consumer.assign(List.of(queue(options.getJSONObject("assign"))));
            }
            consumer.start();
            poller.start();
        }

        @Override
        Object perform(String operation, JSONObject request) throws MQClientException {
            if (!operation.equals("seek")) {
                return super.perform(operation, request);
            }
            consumer.seek(queue(request.getJSONObject("queue")), request.getLongValue("offset"));
            return null;
        }

        @Override
        void close() throws InterruptedException {
            closing = true;
            poller.join();
            consumer.shutdown();
        }

        private void poll() {
            while (!closing) {
                keep(consumer.poll(POLL_MS));
            }
        }
    }
}
