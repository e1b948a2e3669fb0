"""Files as other makers' instruments save them, written without daqmon's own code.

Each saver takes a path with no ending, samples in g and the time of the first, and gives the file's path.
"""

import zipfile
from datetime import UTC, datetime, timedelta

import h5py
import numpy as np
import pyuff
from nptdms import ChannelObject, TdmsWriter
from scipy import io

RATE_HZ = 25_600
BEGAN = datetime(2026, 3, 4, 10, 11, 12, tzinfo=UTC)


def times_s(samples, start_s):
    return start_s + np.arange(len(samples)) / RATE_HZ


def written(path, suffix, content):
    path = path.with_suffix(suffix)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def csv(path, samples, start_s):
    rows = (f"{s:.7f},{g:.4f}\n" for s, g in zip(times_s(samples, start_s), samples, strict=True))
    return written(path, ".csv", "time (s),A (g)\n" + "".join(rows))


def scope_text(path, samples, start_s):
    head = f"XOrg, {start_s:.7E}\nXInc, {1 / RATE_HZ:.7E}\nY Units, g\n"
    return written(path, ".txt", head + "".join(f"{g:.4f}\n" for g in samples))


def lvm_text(segments, x_columns="One"):
    """The text of a LabVIEW measurement file. Each segment is its start and its samples."""
    lines = ["LabVIEW Measurement\t", "Writer_Version\t2", "Separator\tTab", "Decimal_Separator\t."]
    lines += [f"X_Columns\t{x_columns}", "Date\t2026/03/04", "Time\t09:00:00", "***End_of_Header***\t"]
    for start_s, samples in segments:
        lines += ["\t", "Channels\t1\t", f"Samples\t{len(samples)}\t", "Date\t2026/03/04\t", "Time\t10:11:12.5\t"]
        lines += ["Y_Unit_Label\tg\t", "X_Dimension\tTime\t", f"X0\t{start_s:.16E}\t", "Delta_X\t3.906250E-5\t"]
        lines += ["***End_of_Header***\t\t", "X_Value\tA\tComment"]
        for time_s, g in zip(times_s(samples, start_s), samples, strict=True):
            lines.append(f"\t{g:.4f}" if x_columns == "No" else f"{time_s:.6f}\t{g:.4f}")
    return "\n".join(lines) + "\n"


def lvm(path, samples, start_s):
    return written(path, ".lvm", lvm_text([(start_s, samples)]))


def tdms_channel(name, samples, unit="g", start_s=0.0, began=BEGAN, group="rig", **more):
    timing = {"wf_increment": 1 / RATE_HZ, "wf_start_offset": start_s}
    timing["wf_start_time"] = began.replace(tzinfo=None) if isinstance(began, datetime) else began
    return ChannelObject(group, name, np.asarray(samples), {"unit_string": unit, **timing, **more})


def tdms_file(path, *channels):
    with TdmsWriter(str(path.with_suffix(".tdms"))) as writer:
        writer.write_segment(channels)
    return path.with_suffix(".tdms")


def tdms(path, samples, start_s):
    return tdms_file(path, tdms_channel("A", samples, start_s=start_s))


def tdms_with_times(path, samples, start_s):
    time = ChannelObject("rig", "Time", 1e3 * times_s(samples, start_s), {"unit_string": "ms"})
    return tdms_file(path, time, ChannelObject("rig", "A", samples, {"unit_string": "g"}))


def mat_file(path, **variables):
    io.savemat(path.with_suffix(".mat"), variables, do_compression=True)
    return path.with_suffix(".mat")


def mat(path, samples, start_s):
    return mat_file(path, wave={"t0": start_s, "dt": 1 / RATE_HZ, "Y": samples, "unit": "g"})


def mat_73(path, samples, start_s):
    path = path.with_suffix(".mat")
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in {"Tstart": start_s, "Tinterval": 1 / RATE_HZ, "accel_g": samples}.items():
            file[name] = np.atleast_2d(np.asarray(value, np.float64))
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    return path


def npz(path, samples, start_s):
    np.savez(path.with_suffix(".npz"), time_ms=1e3 * times_s(samples, start_s), accel_g=samples)
    return path.with_suffix(".npz")


def npy(path, samples, start_s):
    np.save(path.with_suffix(".npy"), np.rec.fromarrays([times_s(samples, start_s), samples], names="t,accel_g"))
    return path.with_suffix(".npy")


def comtrade_parts(samples, start_s, form="BINARY"):
    """The configuration and the data, at 0.01 g a count."""
    trigger = BEGAN + timedelta(microseconds=start_s % 1 == 0)  # two whole seconds would count as rounded
    stamps = [f"{at:%d/%m/%Y,%H:%M:%S.%f}" for at in (trigger + timedelta(seconds=start_s), trigger)]
    lines = ["BAY,REC,1999", "1,1A,0D", "1,A,,,g,0.01,0,0,-32767,32767,1,1,P", "50", "1", f"25600,{len(samples)}"]
    number = np.arange(len(samples))
    rows = np.rec.fromarrays([number + 1, number * 1e6 / RATE_HZ, np.round(100 * samples)], formats="<u4,<u4,<i2")
    data = rows.tobytes() if form == "BINARY" else "".join(f"{n},{t},{v}\r\n" for n, t, v in rows.tolist()).encode()
    return "\r\n".join([*lines, *stamps, form, "1", ""]), data


def comtrade_pair(path, configuration, data):
    written(path, ".dat", data)
    return written(path, ".cfg", configuration)


def comtrade(path, samples, start_s):
    return comtrade_pair(path, *comtrade_parts(samples, start_s))


def cff(path, samples, start_s):
    configuration, data = comtrade_parts(samples, start_s, "ASCII")
    head = f"--- file type: CFG ---\r\n{configuration}--- file type: HDR ---\r\n--- file type: DAT ASCII ---\r\n"
    return written(path, ".cff", head.encode() + data)


def zip_file(path, suffix, members):
    with zipfile.ZipFile(path.with_suffix(suffix), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path.with_suffix(suffix)


def comtrade_zip(path, samples, start_s):
    return zip_file(path, ".zip", dict(zip(["r/A.CFG", "r/A.DAT"], comtrade_parts(samples, start_s), strict=True)))


def xlsx_file(path, *sheets):
    """Write a workbook. Each sheet is its rows, as XML."""
    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    numbers = range(1, len(sheets) + 1)
    listed = "".join(f'<sheet name="Sheet{n}" sheetId="{n}" r:id="r{n}"/>' for n in numbers)
    links = "".join(f'<Relationship Id="r{n}" Type="{schema}/worksheet" Target="worksheets/{n}.xml"/>' for n in numbers)
    book = f'<Relationship Id="r1" Type="{schema}/officeDocument" Target="xl/workbook.xml"/>'
    members = {
        "_rels/.rels": f"<Relationships>{book}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{schema}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
    }
    for n, rows in enumerate(sheets, 1):
        members[f"xl/worksheets/{n}.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    return zip_file(path, ".xlsx", members)


def sheet(rows):
    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    return "".join(
        f'<row r="{n}">' + "".join(cell(f"{'ABCD'[at]}{n}", value) for at, value in enumerate(row)) + "</row>"
        for n, row in enumerate(rows, 1)
    )


def xlsx(path, samples, start_s):
    return xlsx_file(path, sheet([("time (s)", "A (g)"), *zip(times_s(samples, start_s), samples, strict=True)]))


def uff(path, samples, start_s):
    data_set = pyuff.prepare_58(
        binary=0, func_type=1, id1="A", id3="04-Mar-26 10:11:12", rsp_node=1, rsp_dir=1, ref_node=1, ref_dir=1
    )
    data_set |= {"data": samples, "x": times_s(samples, start_s), "abscissa_spacing": 1, "abscissa_spec_data_type": 17}
    data_set |= {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0, "ordinate_axis_units_lab": "g"}
    pyuff.UFF(str(path.with_suffix(".uff"))).write_sets(data_set, mode="overwrite")
    return path.with_suffix(".uff")


SAVERS = [csv, scope_text, lvm, tdms, tdms_with_times, mat, mat_73, npz, npy, comtrade, cff, comtrade_zip, xlsx, uff]
