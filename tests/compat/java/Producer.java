import com.alibaba.fastjson.JSONObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageQueue;

final class Producer extends Endpoint {
    private final DefaultMQProducer producer;

    Producer(JSONObject options) throws Exception {
        super(options);
        String codec = options.getString("codec");
        // The only way to choose a codec that both release lines have; it is read on construction.
        synchronized (Producer.class) {
            System.setProperty("rocketmq.message.compressType", codec == null ? "ZLIB" : codec);
            producer = new DefaultMQProducer(
                options.getString("group"), hook, options.getBooleanValue("trace"), null);
        }
        if (codec == null) {
            producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        }
        configureSending(producer);
        producer.setMaxMessageSize(Integer.MAX_VALUE); // So that the broker's limit is the one met.
        producer.start();
        awaitNameServer(producer);
    }

    @Override
    Object perform(String operation, JSONObject request) throws Exception {
        if (operation.equals("recall")) {
            return Timing.recall(producer, request.getString("topic"), request.getString("handle"));
        }
        if (operation.equals("request")) {
            Message asked = new Message(request.getString("topic"), request.getBytes("body"));
            return producer.request(asked, TIMEOUT_MS).getBody();
        }
        if (operation.equals("reply")) {
            return producer.send(reply(request)).getSendStatus().name();
        }
        if (!operation.equals("send")) {
            throw unknown(operation);
        }
        List<Message> messages = request.getJSONArray("messages").stream()
            .map(message -> message(request.getString("topic"), (JSONObject) message))
            .toList();
        MessageQueue queue = request.get("queue") == null ? null : queue(request.getJSONObject("queue"));
        return send(request.getString("mode"), messages, queue).stream().map(Producer::toJson).toList();
    }

    @Override
    void close() {
        producer.shutdown();
    }

    private List<SendResult> send(String mode, List<Message> messages, MessageQueue queue)
        throws Exception {
        if (mode.equals("batch")) {
            return List.of(queue == null ? producer.send(messages) : producer.send(messages, queue));
        }
        List<CompletableFuture<SendResult>> results = new ArrayList<>();
        for (Message message : messages) {
            switch (mode) {
                case "sync" -> results.add(CompletableFuture.completedFuture(
                    queue == null ? producer.send(message) : producer.send(message, queue)));
                case "async" -> results.add(sendAsync(message, queue));
                case "oneway" -> sendOneway(message, queue);
                default -> throw unknown(mode);
            }
        }
        return results.stream().map(CompletableFuture::join).toList();
    }

    private CompletableFuture<SendResult> sendAsync(Message message, MessageQueue queue)
        throws Exception {
        var future = new CompletableFuture<SendResult>();
        var callback = new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                future.complete(result);
            }

            @Override
            public void onException(Throwable failure) {
                future.completeExceptionally(failure);
            }
        };
        if (queue == null) {
            producer.send(message, callback);
        } else {
            producer.send(message, queue, callback);
        }
        return future;
    }

    private void sendOneway(Message message, MessageQueue queue) throws Exception {
        if (queue == null) {
            producer.sendOneway(message);
        } else {
            producer.sendOneway(message, queue);
        }
    }

    private static Message reply(JSONObject request) throws MQClientException {
        Message asked = new Message();
        request.getJSONObject("properties")
            .forEach((name, value) -> MessageAccessor.putProperty(asked, name, (String) value));
        return MessageUtil.createReplyMessage(asked, request.getBytes("body"));
    }

    static Message message(String topic, JSONObject given) {
        Message message = new Message(topic, given.getString("tag"), given.getBytes("body"));
        message.setFlag(given.getIntValue("flag"));
        message.setWaitStoreMsgOK(given.getBooleanValue("wait"));
        List<String> keys = given.getJSONArray("keys").toJavaList(String.class);
        if (!keys.isEmpty()) {
            message.setKeys(keys);
        }
        given.getJSONObject("properties")
            .forEach((name, value) -> Timing.put(message, name, (String) value));
        return message;
    }

    static JSONObject toJson(SendResult result) {
        return new JSONObject()
            .fluentPut("status", result.getSendStatus().name())
            .fluentPut("queue", toJson(result.getMessageQueue()))
            .fluentPut("offset", result.getQueueOffset())
            .fluentPut("id", result.getMsgId())
            .fluentPut("recall_handle", Timing.recallHandle(result))
            .fluentPut("offset_id", Objects.toString(result.getOffsetMsgId(), ""));
    }
}
