import java.lang.reflect.InvocationTargetException;
import java.util.Map;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;

/** Delays, timers and recall. Only the 5.x client has the last two, hence the reflection. */
final class Timing {
    private static final Map<String, String> TIMER_SETTERS = Map.of(
        "TIMER_DELAY_SEC", "setDelayTimeSec",
        "TIMER_DELAY_MS", "setDelayTimeMs",
        "TIMER_DELIVER_MS", "setDeliverTimeMs");

    private Timing() {}

    /** Sets a property through the client's own setter, if it has one for that name. */
    static void put(Message message, String name, String value) {
        if (name.equals("DELAY")) {
            message.setDelayTimeLevel(Integer.parseInt(value));
        } else if (!TIMER_SETTERS.containsKey(name) || !setTimer(message, name, value)) {
            message.putUserProperty(name, value);
        }
    }

    static Object recallHandle(SendResult result) {
        try {
            return SendResult.class.getMethod("getRecallHandle").invoke(result);
        } catch (NoSuchMethodException absent) {
            return null;
        } catch (IllegalAccessException | InvocationTargetException failure) {
            throw new IllegalStateException(failure);
        }
    }

    static Object recall(DefaultMQProducer producer, String topic, String handle)
        throws ReflectiveOperationException {
        return DefaultMQProducer.class.getMethod("recallMessage", String.class, String.class)
            .invoke(producer, topic, handle);
    }

    private static boolean setTimer(Message message, String name, String value) {
        try {
            Message.class.getMethod(TIMER_SETTERS.get(name), long.class)
                .invoke(message, Long.parseLong(value));
            return true;
        } catch (NoSuchMethodException absent) {
            return false;
        } catch (IllegalAccessException | InvocationTargetException failure) {
            throw new IllegalStateException(failure);
        }
    }
}
