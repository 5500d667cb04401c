import ij.ImagePlus;
import ij.io.Opener;
import ij.measure.Calibration;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.FileOutputStream;

/** Opens each file as ImageJ does. Prints a line of JSON about it, and writes its values to FILE.raw. */
public class ImageJReader {
    public static void main(String[] paths) throws Exception {
        for (String path : paths) {
            ImagePlus image = new Opener().openImage(path);
            Calibration scale = image.getCalibration();
            System.out.printf(
                "{\"shape\": [%s, %s, %s, %s, %s], \"size\": %s, \"unit\": \"%s\", \"step\": %s, \"interval\": %s}%n",
                image.getNFrames(), image.getNSlices(), image.getNChannels(), image.getHeight(), image.getWidth(),
                scale.pixelWidth, scale.getUnit().replace('\u00b5', 'u'), scale.pixelDepth, scale.frameInterval);
            try (var raw = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(path + ".raw")))) {
                for (int plane = 1; plane <= image.getStackSize(); plane++) {
                    for (float value : (float[]) image.getStack().getProcessor(plane).convertToFloat().getPixels()) {
                        raw.writeFloat(value);
                    }
                }
            }
        }
        System.exit(0);
    }
}
