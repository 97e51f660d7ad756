import java.util.List;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyContext;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyContext;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.common.message.MessageExt;

/** What a listener answers. A message says how often it is to fail; see clients.py. */
final class Failures {
    private static final int SUSPEND_MS = 50;

    private Failures() {}

    static ConsumeConcurrentlyStatus answer(
        List<MessageExt> messages, ConsumeConcurrentlyContext context) {
        context.setDelayLevelWhenNextConsume(number(messages.get(0), "retry_level"));
        return fails(messages.get(0))
            ? ConsumeConcurrentlyStatus.RECONSUME_LATER
            : ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    }

    static ConsumeOrderlyStatus answer(List<MessageExt> messages, ConsumeOrderlyContext context) {
        context.setSuspendCurrentQueueTimeMillis(SUSPEND_MS);
        return fails(messages.get(0))
            ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT
            : ConsumeOrderlyStatus.SUCCESS;
    }

    private static boolean fails(MessageExt message) {
        return message.getReconsumeTimes() < number(message, "failures");
    }

    private static int number(MessageExt message, String property) {
        return Integer.parseInt(message.getProperties().getOrDefault(property, "0"));
    }
}
