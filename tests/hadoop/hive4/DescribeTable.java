import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.metastore.HiveMetaStoreClient;
import org.apache.hadoop.hive.metastore.api.Partition;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.thrift.TSerializer;
import org.apache.thrift.protocol.TSimpleJSONProtocol;

/** Takes DATABASE TABLE FILE, and writes the table and each partition as a line of JSON. */
public class DescribeTable {
  public static void main(String[] arguments) throws Exception {
    TSerializer json = new TSerializer(new TSimpleJSONProtocol.Factory());
    List<String> lines = new ArrayList<>();
    try (HiveMetaStoreClient client = new HiveMetaStoreClient(MetastoreConf.newMetastoreConf())) {
      lines.add(json.toString(client.getTable(arguments[0], arguments[1])));
      for (Partition partition : client.listPartitions(arguments[0], arguments[1], (short) -1)) {
        lines.add(json.toString(partition));
      }
    }
    Files.write(Paths.get(arguments[2]), lines);
  }
}
