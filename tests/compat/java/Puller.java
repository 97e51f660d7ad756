import com.alibaba.fastjson.JSONObject;
import java.util.List;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.common.message.MessageExt;

/** The classic pull consumer: deprecated, but mqadmin and many applications use it. */
@SuppressWarnings("deprecation")
final class Puller extends Endpoint {
    private final org.apache.rocketmq.client.consumer.DefaultMQPullConsumer consumer;

    Puller(JSONObject options) throws Exception {
        super(options);
        consumer = new org.apache.rocketmq.client.consumer.DefaultMQPullConsumer(
            options.getString("group"), hook);
        configure(consumer);
        consumer.start();
        awaitNameServer(consumer);
    }

    @Override
    Object perform(String operation, JSONObject request) throws Exception {
        if (!operation.equals("pull")) {
            throw unknown(operation);
        }
        PullResult result = consumer.pull(queue(request.getJSONObject("queue")),
            selector(), request.getLongValue("offset"), request.getIntValue("count"),
            TIMEOUT_MS);
        List<MessageExt> found = result.getMsgFoundList() == null ? List.of() : result.getMsgFoundList();
        return new JSONObject()
            .fluentPut("status", result.getPullStatus().name())
            .fluentPut("next_offset", result.getNextBeginOffset())
            .fluentPut("min_offset", result.getMinOffset())
            .fluentPut("max_offset", result.getMaxOffset())
            .fluentPut("messages", found.stream().map(Endpoint::toJson).toList());
    }

    @Override
    void close() {
        consumer.shutdown();
    }
}
